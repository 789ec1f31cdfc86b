analyzer_libraries += compiler.find_library('dl')

analyzer_sources += files('diagnosis.cpp', 'machine.cpp', 'program.cpp', 'recording.cpp', 'test_run.cpp')
