// A preloaded jemalloc keeps serving the job's memory. It calls mmap while it holds its own locks.
// hazard-env: LD_PRELOAD=libjemalloc.so.2
#include "common.h"

static void* grow_and_shrink(void* unused) {
    void* blocks[64];
    for (size_t i = 0; i < 64; i++) CHECK((blocks[i] = malloc(1 + i * 40 * KIB)) != NULL);
    churn(2000);
    for (size_t i = 0; i < 64; i++) free(realloc(blocks[i], 100));
    return unused;
}

static void exercise_allocator(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) threads[i] = start_thread(grow_and_shrink, NULL);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    pid_t child = fork();
    grow_and_shrink(NULL);
    if (child == 0) _exit(0);
    CHECK(exit_code_of(child) == 0);
}

int main(void) {
    int (*mallctl)(const char*, void*, size_t*, void*, size_t) = dlsym(RTLD_DEFAULT, "mallctl");
    if (!mallctl) return SKIP_STATUS;
    exercise_allocator();
    uint64_t allocated;
    CHECK(mallctl("thread.allocated", &allocated, &(size_t){sizeof allocated}, NULL, 0) == 0);
    CHECK(allocated > 64 * MIB);
    puts("jemalloc served the blocks");
}
