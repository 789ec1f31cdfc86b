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
  '-U_GLIBCXX_ASSERTIONS',  # Meson 1.4 and some distributions set it, and it calls into libstdc++.
]
shim_includes = [public_includes, include_directories('.')]

# These call no other part, so a test can run them alone.
ledger_sources = files(
  'base/failure.cpp',
  'base/guards.cpp',
  'base/symbols.cpp',
  'base/system.cpp',
  'base/thread.cpp',
  'ledger/blocks.cpp',
  'ledger/callers.cpp',
  'ledger/current_site.cpp',
  'ledger/host.cpp',
  'ledger/ledger.cpp',
  'ledger/mappings.cpp',
  'ledger/site_cache.cpp',
  'ledger/sites.cpp',
  'python/frames.cpp',
  'stacks/capture.cpp',
  'stacks/modules.cpp',
  'stacks/native_stack.cpp',
  'stacks/rule_cache.cpp',
  'stacks/stack_table.cpp',
  'stacks/unwind_rule.cpp',
)
shim_sources = ledger_sources + files(
  'base/memory_limit.cpp',
  'base/options.cpp',
  'dump/definitions.cpp',
  'dump/file.cpp',
  'dump/identity.cpp',
  'dump/secrets.cpp',
  'dump/snapshot.cpp',
  'dump/thinning.cpp',
  'dump/usage.cpp',
  'dump/writer.cpp',
  'hooks/api.cpp',
  'hooks/heap.cpp',
  'hooks/malloc.cpp',
  'hooks/mmap.cpp',
  'hooks/new.cpp',
  'hooks/process.cpp',
  'hooks/thread_stacks.cpp',
  'hooks/torch_cpu.cpp',
  'policy/boundaries.cpp',
  'policy/recorder.cpp',
  'policy/suspicion.cpp',
  'python/allocator.cpp',
  'python/interpreter.cpp',
  'python/pools.cpp',
  'python/spares.cpp',
  'startup.cpp',
)
subdir('hooks/cuda')
subdir('python/agent')
subdir('python/graph')
subdir('python/stepleak')

shim = shared_module(
  'stepleak',
  shim_sources,
  cpp_args: shim_args,
  include_directories: shim_includes,
  dependencies: [cuda_headers, libunwind_headers, compiler.find_library('dl'), dependency('threads')],
  gnu_symbol_visibility: 'inlineshidden',
  # Lazy binding would run the loader inside hooks. hooks/new.cpp reads the classic hash table, and needs
  # the symbol table on pages without code.
  link_args: [
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
    '-Wl,--no-undefined,--hash-style=both,-z,now,-z,separate-code,-z,nodelete',
  ],
  link_depends: 'exports.map',
  link_language: 'c',
  # Unoptimised, std::string_view keeps bounds checks that call into libstdc++.
  override_options: ['optimization=3'],
  install: true,
  install_dir: shim_install_dir,
)
install_data('../include/stepleak/stepleak.h', install_dir: install_root / 'include' / 'stepleak')
