# Only a wheel installs the package: `meson install` cannot know which Python will run the job.
if is_wheel
  import('python').find_installation().install_sources(
    '__init__.py',
    '_command.py',
    '_released.py',
    '_shim.py',
    'py.typed',
    'pytest_plugin.py',
    subdir: 'stepleak',
    pure: true,  # Anything else would tie the wheel to one Python.
  )
endif
