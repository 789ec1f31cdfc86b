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

# The folders up to the ledger, which a test runs alone. folders.txt gives their order.
ledger_sources = files(
  'arch/cpu.cpp',
  'base/guards.cpp',
  'base/options.cpp',
  'base/symbols.cpp',
  'base/system.cpp',
  'base/thread.cpp',
  'cpython/interpreter.cpp',
  'cpython/spares.cpp',
  'cpython/tracer.cpp',
  'stacks/capture.cpp',
  'stacks/modules.cpp',
  'stacks/native_stack.cpp',
  'stacks/python_stack.cpp',
  'stacks/stack_table.cpp',
  'stacks/unwind_rule.cpp',
  'ledger/callers.cpp',
  'ledger/current_site.cpp',
  'ledger/host.cpp',
  'ledger/ledger.cpp',
)
shim_sources = ledger_sources + files(
  'dump/children.cpp',
  'dump/fingerprints.cpp',
  'dump/identity.cpp',
  'dump/records.cpp',
  'dump/secrets.cpp',
  'dump/thinning.cpp',
  'dump/user_source.cpp',
  'dump/writer.cpp',
  'objects/limits.cpp',
  'objects/lost_references.cpp',
  'objects/memory.cpp',
  'objects/pointers.cpp',
  'objects/references.cpp',
  'objects/referrers.cpp',
  'objects/roots.cpp',
  'objects/search.cpp',
  'objects/tensors.cpp',
  'objects/types.cpp',
  'objects/user_names.cpp',
  'objects/walk.cpp',
  'objects/writer.cpp',
  'recorder/recorder.cpp',
  'sources/ceilings.cpp',
  'sources/child_hooks.cpp',
  'sources/children.cpp',
  'sources/copies.cpp',
  'sources/cuda/allocations.cpp',
  'sources/cuda/back_ends.cpp',
  'sources/cuda/captures.cpp',
  'sources/cuda/driver.cpp',
  'sources/cuda/driver_memory.cpp',
  'sources/cuda/lookup.cpp',
  'sources/cuda/memory.cpp',
  'sources/cuda/nccl.cpp',
  'sources/cuda/pinned_space.cpp',
  'sources/cuda/segments.cpp',
  'sources/cuda/stream_ordered.cpp',
  'sources/cuda/torch.cpp',
  'sources/cuda/usage.cpp',
  'sources/cuda/virtual_memory.cpp',
  'sources/cuda/wrappers.cpp',
  'sources/descriptors.cpp',
  'sources/heap.cpp',
  'sources/malloc.cpp',
  'sources/mmap.cpp',
  'sources/new.cpp',
  'sources/other_process.cpp',
  'sources/python_heap.cpp',
  'sources/residency.cpp',
  'sources/shared_files.cpp',
  'sources/threads.cpp',
  'sources/torch_cpu.cpp',
  'sources/usage.cpp',
  'sources/versions.cpp',
  'entry/api.cpp',
  'entry/process.cpp',
)
subdir('agent')

shim = shared_module(
  'stepleak',
  shim_sources,
  cpp_args: shim_args,
  include_directories: shim_includes,
  dependencies: [cuda_headers, libunwind_headers, compiler.find_library('dl'), dependency('threads')],
  gnu_symbol_visibility: 'inlineshidden',
  # Lazy binding would run the loader inside hooks. sources/new.cpp reads the classic hash table, and needs
  # the symbol table on pages without code.
  # Before glibc 2.34, the hook on shm_open finds the real one only if librt is loaded.
  link_args: [
    '-Wl,--push-state,--no-as-needed,-l:librt.so.1,--pop-state',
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
