# A wheel runs where the analyzer's libraries are not installed, so it carries them.
custom_target(
  'bundled-analyzer',
  input: stepleak,
  output: ['stepleak', 'analyzer'],
  command: [bundle, '@INPUT@', '@OUTPUT@', '--rpath=$ORIGIN/../lib/stepleak/analyzer'],
  install: true,
  install_dir: [get_option('bindir'), shim_install_dir],
)
