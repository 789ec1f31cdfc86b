"""An isolated interpreter stays isolated, and its main module is untouched."""

# hazard-flags: -I -S -E
import sys

print(sys.flags)
print("site imported:", "site" in sys.modules)
print("path entries:", len(sys.path), "finders:", len(sys.path_hooks), "arguments:", sys.argv[1:])
print("globals:", sorted(globals()))
print("outermost frame:", sys._getframe().f_back is None)
print(sum(len(str(i)) for i in range(20000)))
