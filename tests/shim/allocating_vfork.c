// Keeps a block, and then lets a child of vfork allocate when a snapshot is overdue, as a shell's may.
#include <stepleak/stepleak.h>

#include "../hazards/programs/common.h"

int main(void) {
    stepleak_mark("before");
    opaque(malloc(50000));
    // NOLINTBEGIN(*vfork*,*unsafe-functions)
    const pid_t child = vfork();
    if (child == 0) {
        usleep(300000);
        free(opaque(malloc(20000)));
        _exit(0);
    }
    // NOLINTEND(*vfork*,*unsafe-functions)
    CHECK(exit_code_of(child) == 0);
    stepleak_mark("after");
}
