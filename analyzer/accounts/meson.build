analyzer_sources += files(
  'accounts.cpp',
  'blame.cpp',
  'books.cpp',
  'communicators.cpp',
  'device.cpp',
  'forecast.cpp',
  'host.cpp',
  'out_of_memory.cpp',
  'peaks.cpp',
  'records.cpp',
  'totals.cpp',
)
