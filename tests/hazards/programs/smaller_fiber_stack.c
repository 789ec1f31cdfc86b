// A fiber goes deep into a large stack and ends. The next one gets only the lower part of that stack, and
// allocates from the same addresses as the first.
#include "fiber.h"

#define LARGE (512 * KIB)
#define SMALL (256 * KIB)

static void allocate_at_many_depths(size_t gap) {
    for (size_t more = 16; more < 4 * KIB; more += 16) {
        for (int repeat = 0; repeat < 3; repeat++) allocate_below(gap + more, 1);
    }
}

static void run_on_large(void) { allocate_at_many_depths(LARGE - SMALL); }

static void run_on_small(void) { allocate_at_many_depths(0); }

int main(void) {
    ucontext_t fiber;
    char* stack = map_anonymous(LARGE, PROT_READ | PROT_WRITE);
    start_fiber(&fiber, run_on_large, stack, LARGE);
    CHECK(munmap(stack + SMALL, LARGE - SMALL) == 0);
    start_fiber(&fiber, run_on_small, stack, SMALL);
    puts("done");
}
