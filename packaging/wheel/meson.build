# These libraries are headers alone, and are compiled into the analyzer.
credits = []
foreach header : ['CLI/CLI.hpp', 'nlohmann/json.hpp', 'toml++/toml.h']
  credits += ['--licence-of', dependency('fmt').get_variable('includedir') / header]
endforeach

# A wheel runs where the analyzer's libraries are not installed, so it carries them.
custom_target(
  'bundled-analyzer',
  input: stepleak,
  output: ['stepleak', 'analyzer'],
  command: [bundle, '@INPUT@', '@OUTPUT@', '--rpath=$ORIGIN/../lib/stepleak/analyzer', credits],
  install: true,
  install_dir: [get_option('bindir'), shim_install_dir],
)
