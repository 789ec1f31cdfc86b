# shellcheck shell=bash disable=SC2154
# Takes files from Debian 13's packages, of any architecture, through this machine's mirror. Installs nothing.

debian=$cache/stepleak/debian

# usage: debian_apt ARCHITECTURE ARGUMENT...
debian_apt() {
    local state=$debian/$1 mirror
    local apt=(
        apt-get -qq -o "APT::Architecture=$1" -o "APT::Architectures=$1" -o APT::Sandbox::User=root
        -o "Dir::State=$state" -o "Dir::State::Status=/dev/null" -o "Dir::Cache=$state" -o Debug::NoLocking=true
        -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-
    )
    # Lists grow stale, since a mirror drops the versions that have been replaced.
    if [[ -z $(find "$state/sources.list" -mtime 0 2>/dev/null) ]]; then
        # shellcheck disable=SC2016
        mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
        [[ $mirror ]] || fail "this needs Debian 12 or newer, after \`apt-get update\`"
        mkdir -p "$state/lists/partial"
        printf "%s [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main\n" deb deb-src \
            >"$state/sources.list"
        "${apt[@]}" update || { rm "$state/sources.list" && fail "could not list Debian 13's packages"; }
    fi
    "${apt[@]}" "${@:2}"
}

# usage: unpack_debian_source PACKAGE
# Its authors' release goes into a new folder of that name.
unpack_debian_source() {
    mkdir "$1"
    (cd "$1" && debian_apt arm64 source --download-only "$1" && tar --strip-components 1 -xf ./*.orig.tar.*[z2])
}

# usage: unpack_debian_packages ARCHITECTURE PACKAGE...
# They go into the current folder, with what they depend on.
unpack_debian_packages() {
    local package
    mkdir -p archives/partial
    debian_apt "$1" -o "Dir::Cache::Archives=$PWD/archives" install --download-only --no-install-recommends "${@:2}"
    for package in archives/*.deb; do
        dpkg-deb --extract "$package" .
    done
    rm -r archives
}
