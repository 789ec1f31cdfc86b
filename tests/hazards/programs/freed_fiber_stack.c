// Two fibers have neighbouring stacks. The upper one ends and its stack is unmapped, while the lower one
// goes on allocating at many depths.
#include <alloca.h>
#include <ucontext.h>

#include "common.h"

#define STACK_SIZE (1 * MIB)

static ucontext_t caller, upper, lower;

__attribute__((noinline)) static void descend(unsigned frames) {
    volatile char padding[200] = {0};
    if (frames > 0) {
        descend(frames - 1);
    } else {
        free(opaque(malloc(20000)));
    }
    padding[1] = padding[0];
}

__attribute__((noinline)) static void allocate_below(size_t gap, unsigned frames) {
    opaque(alloca(gap));
    descend(frames);
}

static void run_upper(void) { descend(1); }

static void run_lower(void) {
    descend(1);
    swapcontext(&lower, &caller);
    unsigned random = 1;
    for (int i = 0; i < 300000; i++) {
        random = random * 1103515245 + 12345;
        allocate_below(16 + (random >> 16) % 300 * 16UL, (random >> 8) % 40);
    }
}

static void start(ucontext_t* fiber, void (*body)(void), char* stack) {
    getcontext(fiber);
    fiber->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    fiber->uc_link = &caller;
    makecontext(fiber, body, 0);
    swapcontext(&caller, fiber);
}

int main(void) {
    char* stacks = map_anonymous(2 * STACK_SIZE, PROT_READ | PROT_WRITE);
    start(&upper, run_upper, stacks + STACK_SIZE);
    start(&lower, run_lower, stacks);
    CHECK(munmap(stacks + STACK_SIZE, STACK_SIZE) == 0);
    swapcontext(&caller, &lower);
    puts("done");
}
