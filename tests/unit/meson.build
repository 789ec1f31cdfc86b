# Each suite is one program, build/tests/unit/NAME_test. Its entry holds the arguments of executable().
suites = {}

suites += {'format': {'sources': files('checksum_test.cpp')}}

policy_tests = files('config_test.cpp', 'quantity_test.cpp', 'suppressions_test.cpp')
suites += {'policy': {'sources': policy_tests, 'dependencies': analyzer_dependency}}

# The shim's suites.
suites += {'shim': {'sources': files('shim_recorder_test.cpp', 'shim_schedules_test.cpp', 'shim_sleep_test.cpp'), 'include_directories': shim_includes}}

# The object graph's suites.
suites += {'explain': {'sources': files('doubtful_pointers_test.cpp', 'explain_test.cpp', 'transfer_test.cpp'), 'dependencies': analyzer_dependency}}

# The analyzer's suites.
detect_tests = files('id_map_test.cpp', 'names_test.cpp', 'trend_property_test.cpp')
suites += {'detect': {'sources': detect_tests, 'dependencies': analyzer_dependency}}
suites += {'accounts': {'sources': files('blame_test.cpp'), 'dependencies': analyzer_dependency}}
suites += {'terminal': {'sources': files('progress_test.cpp', 'screen_test.cpp', 'words_test.cpp'), 'dependencies': analyzer_dependency}}

catch2 = dependency('catch2-with-main', 'catch2', include_type: 'system')
catch2_main = static_library('catch2_main', 'main.cpp', dependencies: catch2, override_options: test_options)
unit_test = declare_dependency(
  dependencies: catch2,
  link_with: catch2_main,
  include_directories: [public_includes, include_directories('.')],
)

foreach name, suite : suites
  suite += {'dependencies': [unit_test, suite.get('dependencies', [])]}
  suite = {'override_options': test_options} + suite
  test(name, executable(name + '_test', kwargs: suite), timeout: 300)
endforeach
