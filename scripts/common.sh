# shellcheck shell=bash disable=SC2034
# Paths and helpers for the scripts in this folder.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}
tools=$cache/stepleak/tools
build=${STEPLEAK_BUILD_DIR:-$root/build}
# nproc obeys these variables, which people set for PyTorch.
cores=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
# The minor version of the glibc that wheels are built for.
oldest_glibc=28
# Without these, ccache skips every file that uses a precompiled header.
export CCACHE_SLOPPINESS=pch_defines,time_macros

say() { echo "== $*" >&2; }

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Prints the calling script's opening comment.
usage() { sed -n '/^# shellcheck/q; 2,$s/^# \{0,1\}//p' "$0"; }

# Holds a lock on the folder $1 until the calling shell or subshell ends.
lock() {
    mkdir -p "$(dirname "$1")"
    exec 9>"$1.lock"
    flock 9
}

# usage: make_once FOLDER RECIPE [ARGUMENT...]
# Calls the function RECIPE to fill FOLDER, unless the same function has done that with the same arguments.
make_once() (
    local place=$1 recipe
    recipe=$(declare -f "$2" && echo "${*:3}")
    lock "$place"
    [[ $(cat "$place/.ready" 2>/dev/null) != "$recipe" ]] || return 0
    say "Making $place"
    rm -rf "$place"
    mkdir -p "$place"
    cd "$place"
    "${@:2}" >&2
    echo "$recipe" >"$place/.ready"
)

run_ninja() {
    ninja -C "$build" -j "$cores" "$@"
}

# Builds the analyzer and the shim, after a plain scripts/setup.
compile_product() {
    [[ -e $build/build.ninja ]] || meson setup "$build" "$root" -Dtests=false
    run_ninja analyzer/stepleak shim/libstepleak.so shim/libstepleak-unwind.so
}

# usage: compile TARGET...     (after scripts/setup --test)
compile() {
    [[ -e $build/build.ninja ]] || meson setup "$build" "$root"
    [[ -d $build/tests ]] || meson configure "$build" -Dtests=true
    run_ninja "$@"
}

# Packs the last commit into dist/, and prints the path.     (after scripts/setup --test)
build_source_package() (
    cd "$root"
    mkdir -p dist
    rm -f dist/stepleak-*.tar.gz
    PATH=$tools/bin:$PATH python -c 'import mesonpy; mesonpy.build_sdist("dist")' >&2
    echo "$root"/dist/stepleak-*.tar.gz
)
