"""Builds the analyzer and the targets of tests/fuzz/ into one libFuzzer program, under ASan and UBSan."""

import os

from support.product import BUILD
from support.programs import ROOT, execute

# No target needs these.
LEFT_OUT = ("cli/*", "doctor/*", "attach/*")
SANITIZERS = (
    "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize=vptr,function -fno-sanitize-recover=all"
)
RULES = """
rule precompile
  command = clang++ $flags -fpch-instantiate-templates -MD -MF $out.d -x c++-header $in -o $out
  depfile = $out.d
rule compile
  description = $in
  command = clang++ $flags -include-pch headers.pch -MD -MF $out.d -c $in -o $out
  depfile = $out.d
rule link
  command = clang++ $sanitizers -fsanitize=fuzzer $in -o $out $libraries
"""


def escaped(path):
    return str(path).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")


def build(optimised):
    """Optimising takes several times as long, which only a long run repays."""
    folder = BUILD / ("fuzz-optimised" if optimised else "fuzz")
    folder.mkdir(exist_ok=True)
    # toml++ is the system's, or else the headers that Meson has fetched.
    toml = ROOT.glob("subprojects/tomlplusplus*/include")
    toml_flags, toml_library = (
        execute("pkg-config", kind, "tomlplusplus", status=None).stdout.strip()
        for kind in ("--cflags", "--libs")
    )
    folders = (ROOT / "include", ROOT / "analyzer", BUILD / "analyzer", ROOT / "shim", *toml)
    includes = " ".join(f"'-I{path}'" for path in folders)
    checks = "$sanitizers -fsanitize=fuzzer-no-link -D_GLIBCXX_ASSERTIONS"
    version = "-DSTEPLEAK_VERSION='\"0\"'"
    level = "-O1 -gline-tables-only" if optimised else "-O0"
    lines = [
        f"sanitizers = {SANITIZERS}",
        f"flags = -std=c++20 {level} -w {version} {checks} {includes} {toml_flags}",
        RULES,
    ]
    lines.append(f"libraries = -lfmt -ldw -lelf -lzstd -ldeflate -lutf8proc {toml_library}")
    lines.append(f"build headers.pch: precompile {escaped(ROOT / 'analyzer/precompiled/common.hpp')}")

    def objects(sources):
        names = ["-".join(source.relative_to(ROOT).parts) + ".o" for source in sources]
        lines.extend(
            f"build {name}: compile {escaped(path)} | headers.pch" for name, path in zip(names, sources)
        )
        return " ".join(names)

    analyzer = [path for path in sorted(ROOT.glob("analyzer/**/*.cpp")) if not any(map(path.match, LEFT_OUT))]

    targets = objects([*sorted(ROOT.glob("tests/fuzz/*.cpp")), ROOT / "shim/dump/secrets.cpp"])
    lines.append(f"build fuzzer: link {targets} {objects(analyzer)}")
    (folder / "build.ninja").write_text("\n".join(lines) + "\n")
    execute("ninja", "-C", folder, "-j", len(os.sched_getaffinity(0)), timeout=3600)
    return folder / "fuzzer"
