"""Builds the analyzer and the targets of tests/fuzz/ into one libFuzzer program, under ASan and UBSan."""

import os

from support.product import BUILD
from support.programs import ROOT, execute

# No target needs these.
LEFT_OUT = (
    *("cli/*", "doctor/*", "detect/difference.cpp", "dump/pack_writer.cpp", "model/liveness.cpp"),
    *(f"policy/{name}.cpp" for name in ("baseline", "config", "config_search", "policy")),
    *(f"render/{name}.cpp" for name in ("formats", "junit", "markdown", "sarif", "text_diff", "text_peaks")),
)
SANITIZERS = (
    "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize=vptr,function -fno-sanitize-recover=all"
)
RULES = """
rule precompile
  command = clang++ $flags -fpch-instantiate-templates -MD -MF $out.d -x c++-header $in -o $out
  depfile = $out.d
rule compile
  command = clang++ $flags -include-pch headers.pch -MD -MF $out.d -c $in -o $out
  depfile = $out.d
rule archive
  command = rm -f $out && ar crsT $out $in
rule link
  command = clang++ $sanitizers -fsanitize=fuzzer $in -o $out -lfmt -ldw -lelf -lzstd -lz
"""


def escaped(path):
    return str(path).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")


def build():
    folder = BUILD / "fuzz"
    folder.mkdir(exist_ok=True)
    includes = " ".join(f"'-I{path}'" for path in (ROOT / "include", ROOT / "analyzer", BUILD / "analyzer"))
    checks = "$sanitizers -fsanitize=fuzzer-no-link -D_GLIBCXX_ASSERTIONS"
    lines = [f"sanitizers = {SANITIZERS}", f"flags = -std=c++20 -O0 -w {checks} {includes}", RULES]
    lines.append(f"build headers.pch: precompile {escaped(ROOT / 'tests/fuzz/precompiled.hpp')}")

    def objects(sources):
        names = ["-".join(source.relative_to(ROOT).parts) + ".o" for source in sources]
        lines.extend(
            f"build {name}: compile {escaped(path)} | headers.pch" for name, path in zip(names, sources)
        )
        return " ".join(names)

    analyzer = [path for path in sorted(ROOT.glob("analyzer/**/*.cpp")) if not any(map(path.match, LEFT_OUT))]
    lines.append(f"build analyzer.a: archive {objects(analyzer)}")
    lines.append(f"build fuzzer: link {objects(sorted(ROOT.glob('tests/fuzz/*.cpp')))} analyzer.a")
    (folder / "build.ninja").write_text("\n".join(lines) + "\n")
    execute("ninja", "-C", folder, "-j", len(os.sched_getaffinity(0)), timeout=3600)
    return folder / "fuzzer"
