analyzer_libraries += dependency('zlib')

analyzer_sources += files('csv.cpp', 'folded.cpp', 'history.cpp', 'perfetto.cpp', 'pprof.cpp', 'profile.cpp')
