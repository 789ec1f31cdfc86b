// A handler on a small stack of its own maps memory, often while the code it interrupted is in a hook.
// hazard-flags: -Wl,-z,now
#include <sys/time.h>
#include "common.h"

static volatile sig_atomic_t calls;

static void map_and_unmap(int number) {
    (void)number;
    munmap(map_anonymous(64 * KIB, PROT_READ), 64 * KIB);
    calls++;
}

int main(void) {
    const size_t size = 24 * KIB, guard = getpagesize();
    char* region = map_anonymous(size + guard, PROT_NONE);
    CHECK(mprotect(region + guard, size, PROT_READ | PROT_WRITE) == 0);
    CHECK(sigaltstack(&(stack_t){.ss_sp = region + guard, .ss_size = size}, NULL) == 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = map_and_unmap, .sa_flags = SA_ONSTACK}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    while (calls < 1000) free(opaque(malloc(64 * KIB)));
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
    puts("the handler ran 1000 times");
}
