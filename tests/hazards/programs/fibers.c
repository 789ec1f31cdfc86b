// Fibers with small stacks allocate, hand over to each other and are unmapped and mapped again.
#include <ucontext.h>
#include "common.h"

enum { fiber_count = 8, stack_size = 8 << 10 };

static ucontext_t scheduler, fibers[fiber_count];
static int turns;

static void work(int index) {
    for (int i = 0; i < 20; i++) {
        churn(20);
        turns++;
        swapcontext(&fibers[index], &scheduler);
    }
}

// hazard-flags: -Wl,-z,now
int main(void) {
    const size_t guard = getpagesize();
    for (int round = 0; round < 10; round++) {
        char* regions[fiber_count];
        for (int i = 0; i < fiber_count; i++) {
            regions[i] = map_anonymous(stack_size + 2 * guard, PROT_NONE);
            CHECK(mprotect(regions[i] + guard, stack_size, PROT_READ | PROT_WRITE) == 0);
            getcontext(&fibers[i]);
            fibers[i].uc_stack = (stack_t){.ss_sp = regions[i] + guard, .ss_size = stack_size - 64 * round};
            fibers[i].uc_link = &scheduler;
            makecontext(&fibers[i], (void (*)(void))work, 1, i);
        }
        for (int turn = 0; turn < 21 * fiber_count; turn++)
            swapcontext(&scheduler, &fibers[turn % fiber_count]);
        for (int i = 0; i < fiber_count; i++) munmap(regions[i], stack_size + 2 * guard);
        usleep(10000);
    }
    printf("%d turns\n", turns);
}
