python = find_program('python3')

# A wheel can only reach the installation prefix through its data folder.
is_wheel = get_option('wheel')
install_root = is_wheel ? get_option('datadir') : ''
shim_install_dir = install_root / 'lib' / 'stepleak'

find_cuda = [python, files('find_cuda.py')]
cuda_search = run_command(find_cuda, 'include', check: false)
assert(cuda_search.returncode() == 0, cuda_search.stderr())
cuda_include_args = []
foreach folder : cuda_search.stdout().strip().split('\n')
  # Naming the compiler's own folder would reorder it, and break #include_next.
  if folder != '/usr/include'
    cuda_include_args += '-isystem' + folder
  endif
endforeach
cuda_headers = declare_dependency(compile_args: cuda_include_args)

# The shim loads libunwind at run time, so it takes the headers alone.
libunwind = dependency('libunwind-generic')
libunwind_headers = libunwind.partial_dependency(compile_args: true, includes: true)
libunwind_file = libunwind.get_variable('libdir') / 'libunwind-@0@.so'.format(host_machine.cpu_family())

find_program('patchelf')
bundle = [python, files('bundle.py')]
foreach tool : ['ldd', 'strip']
  bundle += ['--' + tool, find_program(tool).full_path()]
endforeach
