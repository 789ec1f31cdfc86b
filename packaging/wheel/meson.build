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

# Only a wheel installs the Python package: `meson install` cannot know which Python will run the job.
package = '../../python/stepleak'
import('python').find_installation().install_sources(
  package / '__init__.py',
  package / '_command.py',
  package / '_notebook.py',
  package / '_released.py',
  package / '_shim.py',
  package / 'py.typed',
  package / 'pytest_plugin.py',
  subdir: 'stepleak',
  pure: true,  # Anything else would tie the wheel to one Python.
)
