/* Keeps a block at each step, below frames of every shape. usage: frames
 * The two functions that `dispatch` calls in turn keep their return addresses in different places. */
#include <alloca.h>
#include <pthread.h>
#include <stdlib.h>
#include <stepleak/stepleak.h>
#include <string.h>

#define FRAME __attribute__((noinline))

enum { steps = 40, block_size = 20000 };

static void* volatile last;

static void use(void* memory) { __asm__ volatile("" : : "r"(memory) : "memory"); }

FRAME static void keep(void) { last = memset(malloc(block_size), 1, block_size); }

FRAME static void small_frame(void) { keep(); }

FRAME static void large_frame(void) {
    char space[100000];
    use(space);
    keep();
}

FRAME static void dispatch(void (*volatile function)(void)) { function(); }

FRAME static void varying_frame(int step) {
    use(alloca(16 + step % 3 * 4096));
    dispatch(step % 2 ? small_frame : large_frame);
}

FRAME static void aligned_frame(int step) {
    _Alignas(256) char space[256];
    use(space);
    varying_frame(step);
}

static int compare(const void* step, const void* same) {
    aligned_frame(*(const int*)step);
    return step == same;
}

static void* work(void* unused) {
    for (int step = 0; step < steps; ++step) {
        int pair[] = {step, step};
        qsort(pair, 2, sizeof *pair, compare);
        stepleak_step();
    }
    return unused;
}

int main(void) {
    pthread_t thread = 0;
    return pthread_create(&thread, NULL, work, NULL) != 0 || pthread_join(thread, NULL) != 0;
}
