// Code that has no unwind table calls malloc, in a file whose other code has them.
// hazard-flags: -fno-asynchronous-unwind-tables -fno-unwind-tables
#include "common.h"

int main(void) {
    for (unsigned path = 0; path < 16; path++) free(allocate_along(path, 4, MIB));
    puts("done");
}
