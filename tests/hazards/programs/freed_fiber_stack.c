// Two fibers have neighbouring stacks. The upper one ends and its stack is unmapped, while the lower one
// goes on allocating at many depths.
#include "fiber.h"

#define STACK_SIZE (1 * MIB)

static ucontext_t upper, lower;

static void run_upper(void) { descend(1); }

static void run_lower(void) {
    descend(1);
    swapcontext(&lower, &scheduler);
    unsigned random = 1;
    for (int i = 0; i < 300000; i++) {
        random = random * 1103515245 + 12345;
        allocate_below(16 + (random >> 16) % 300 * 16UL, (random >> 8) % 40);
    }
}

int main(void) {
    char* stacks = map_anonymous(2 * STACK_SIZE, PROT_READ | PROT_WRITE);
    start_fiber(&upper, run_upper, stacks + STACK_SIZE, STACK_SIZE);
    start_fiber(&lower, run_lower, stacks, STACK_SIZE);
    CHECK(munmap(stacks + STACK_SIZE, STACK_SIZE) == 0);
    swapcontext(&scheduler, &lower);
    puts("done");
}
