# Tests run once and compile often, so they are not optimised.
test_options = ['optimization=0']

subdir('unit')
subdir('shim')
