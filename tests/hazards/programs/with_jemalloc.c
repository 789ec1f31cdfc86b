// A preloaded jemalloc keeps serving the job's memory.
// hazard-env: LD_PRELOAD=libjemalloc.so.2
#include "other_allocator.h"

int main(void) {
    int (*mallctl)(const char*, void*, size_t*, void*, size_t) = dlsym(RTLD_DEFAULT, "mallctl");
    if (!mallctl) return SKIP_STATUS;
    exercise_allocator();
    uint64_t allocated;
    CHECK(mallctl("thread.allocated", &allocated, &(size_t){sizeof allocated}, NULL, 0) == 0);
    CHECK(allocated > 64 * MIB);
    puts("jemalloc served the blocks");
}
