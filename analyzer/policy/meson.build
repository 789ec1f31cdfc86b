analyzer_libraries += dependency('tomlplusplus', default_options: ['default_library=static'])

analyzer_sources += files(
  'baseline.cpp',
  'ceilings.cpp',
  'config.cpp',
  'config_search.cpp',
  'pattern.cpp',
  'policy.cpp',
  'quantity.cpp',
  'spelling.cpp',
  'suppressions.cpp',
  'text_file.cpp',
  'unexplained.cpp',
)
