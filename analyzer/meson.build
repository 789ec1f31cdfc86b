analyzer_includes = [public_includes, include_directories('.')]
analyzer_libraries = [
  dependency('fmt'),
  dependency('libdw'),
  dependency('libelf'),
  dependency('nlohmann_json'),
  dependency('threads'),
]

analyzer_sources = files(
  'cli/lib.cpp',
  'cli/output.cpp',
  'cli/shim_path.cpp',
  'dump/reader.cpp',
  'explain/explain.cpp',
  'model/process.cpp',
  'render/words.cpp',
)

subdir('policy')
analyzer_sources += files('render/describe.cpp', 'render/junit.cpp', 'render/markdown.cpp', 'render/sarif.cpp')

analyzer_library = static_library(
  'analyzer',
  analyzer_sources,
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
