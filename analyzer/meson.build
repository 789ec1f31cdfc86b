analyzer_includes = [public_includes, include_directories('.')]
analyzer_libraries = [
  dependency('fmt'),
  dependency('libdw'),
  dependency('libelf'),
  dependency('libzstd'),
  dependency('nlohmann_json'),
  dependency('threads'),
]

analyzer_sources = files(
  'cli/analysis_options.cpp',
  'cli/diff.cpp',
  'cli/doctor.cpp',
  'cli/export.cpp',
  'cli/finding_search.cpp',
  'cli/help.cpp',
  'cli/job.cpp',
  'cli/lib.cpp',
  'cli/mistakes.cpp',
  'cli/output.cpp',
  'cli/pack.cpp',
  'cli/peak.cpp',
  'cli/report.cpp',
  'cli/run.cpp',
  'cli/shim_path.cpp',
  'cli/snapshot.cpp',
  'cli/watch.cpp',
  'cli/why.cpp',
  'cli/witness.cpp',
  'detect/analysis.cpp',
  'detect/attention_graphs.cpp',
  'detect/bounded_buffers.cpp',
  'detect/difference.cpp',
  'detect/examine.cpp',
  'detect/findings.cpp',
  'detect/floor.cpp',
  'detect/gaps.cpp',
  'detect/geometric.cpp',
  'detect/merger.cpp',
  'detect/moments.cpp',
  'detect/near_misses.cpp',
  'detect/python_spares.cpp',
  'detect/sampler.cpp',
  'detect/scales.cpp',
  'detect/search.cpp',
  'detect/stretch.cpp',
  'detect/transfers.cpp',
  'detect/trend.cpp',
  'detect/verdict.cpp',
  'dump/pack_reader.cpp',
  'dump/pack_writer.cpp',
  'dump/progress.cpp',
  'dump/reader.cpp',
  'model/launches.cpp',
  'model/liveness.cpp',
  'model/load.cpp',
  'model/nccl_sites.cpp',
  'model/process.cpp',
  'model/roles.cpp',
  'model/run.cpp',
  'model/timeline.cpp',
  'model/user_code.cpp',
  'render/accounts_json.cpp',
  'render/accounts_text.cpp',
  'render/describe.cpp',
  'render/formats.cpp',
  'render/json.cpp',
  'render/junit.cpp',
  'render/markdown.cpp',
  'render/sarif.cpp',
  'render/screen.cpp',
  'render/stacks.cpp',
  'render/text.cpp',
  'render/text_diff.cpp',
  'render/text_finding.cpp',
  'render/text_peaks.cpp',
  'render/watch.cpp',
  'render/why.cpp',
  'render/words.cpp',
  'symbols/call_tree.cpp',
  'symbols/elf_file.cpp',
  'symbols/names.cpp',
  'symbols/symbolizer.cpp',
  'symbols/table.cpp',
)

subdir('explain')
subdir('doctor')
subdir('accounts')
subdir('export')
subdir('policy')
subdir('render/html')

analyzer_library = static_library(
  'analyzer',
  analyzer_sources,
  cpp_pch: 'precompiled/common.hpp',
  include_directories: analyzer_includes,
  dependencies: analyzer_libraries,
)

analyzer_dependency = declare_dependency(
  link_with: analyzer_library,
  include_directories: analyzer_includes,
  dependencies: analyzer_libraries,
)

# The parser is large and runs once: optimising it would only slow the build.
stepleak = executable(
  'stepleak',
  'cli/main.cpp',
  cpp_args: '-DSTEPLEAK_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [analyzer_dependency, dependency('CLI11')],
  override_options: ['optimization=0'],
  install: not is_wheel,
)
