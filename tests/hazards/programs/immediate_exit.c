// _exit, with another thread mid-allocation, keeps its status, runs no handler and flushes nothing.
// hazard-exit: 7
#include "common.h"

static void must_not_run(void) { dprintf(STDOUT_FILENO, "exit handler ran\n"); }

static void* allocate_forever(void* unused) {
    for (;;) churn(100);
    return unused;
}

int main(void) {
    atexit(must_not_run);
    dprintf(STDOUT_FILENO, "written\n");
    printf("buffered and never flushed");
    start_thread(allocate_forever, NULL);
    churn(5000);
    usleep(10000);
    _exit(7);
}
