project(
  'stepleak',
  'c',
  'cpp',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: ['cpp_std=c++20', 'c_std=gnu11', 'buildtype=release', 'warning_level=2'],
)

public_includes = include_directories('include')

subdir('packaging')
subdir('shim')
subdir('analyzer')
if is_wheel
  subdir('packaging/wheel')
endif
if get_option('tests')
  subdir('tests')
endif
