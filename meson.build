project(
  'stepleak',
  'c',
  'cpp',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: ['cpp_std=c++20', 'c_std=gnu11', 'buildtype=release', 'warning_level=2'],
)

# GCC 12 sees overlapping copies in std::string (its bug 105329), and an overflow in fmt 9, where there are none.
compiler = meson.get_compiler('cpp')
if compiler.get_id() == 'gcc' and compiler.version().startswith('12.')
  add_project_arguments('-Wno-restrict', '-Wno-stringop-overflow', language: 'cpp')
endif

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
