# A private copy of libunwind lies beside the shim, in the build folder and once installed.
custom_target(
  'libstepleak-unwind',
  input: libunwind_file,
  output: ['libstepleak-unwind.so', 'unwind'],
  command: [bundle, '@INPUT@', '@OUTPUT@', '--rpath=$ORIGIN/unwind'],
  install: true,
  install_dir: [shim_install_dir, shim_install_dir],
)

# The shim is a guest in the job: it links to the C library alone and throws nothing.
shim_args = [
  '-fno-exceptions',
  '-fno-rtti',
  '-fno-threadsafe-statics',
  '-fasynchronous-unwind-tables',
  '-ftls-model=initial-exec',
  '-fno-plt',
]
shim_includes = [public_includes, include_directories('.')]
