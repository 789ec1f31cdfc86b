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
