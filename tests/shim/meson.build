ledger_library = static_library(
  'ledger',
  ledger_sources,
  cpp_args: '-fsanitize=thread',
  include_directories: shim_includes,
  dependencies: libunwind_headers,
  override_options: ['optimization=1'],
)
executable(
  'ledger_model',
  'ledger_model.cpp',
  cpp_args: '-fsanitize=thread',
  link_args: '-fsanitize=thread',
  link_with: ledger_library,
  include_directories: shim_includes,
  dependencies: [compiler.find_library('dl'), dependency('threads')],
  override_options: ['optimization=0'],
)
