// Hooks, and the tracker's static TLS, fit in the smallest thread stack with 4 KiB of it in use.
// hazard-flags: -Wl,-z,now
#include <limits.h>
#include "common.h"

static void* work(void* unused) {
    char in_use[4 * KIB];
    memset(opaque(in_use), 1, sizeof in_use);
    churn(256);
    munmap(map_anonymous(MIB, PROT_READ), MIB);
    CHECK(in_use[0] == 1);
    return unused;
}

int main(void) {
    for (int i = 0; i < 4; i++) run_on_stack_of(PTHREAD_STACK_MIN, work);
    puts("four threads finished");
}
