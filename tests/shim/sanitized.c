// Uses the heap and a thread, and then makes the mistake that the argument names, if any.
#include "../hazards/programs/common.h"

static void* work(void* unused) {
    churn(100);
    free(strdup("from inside the sanitizer"));
    return unused;
}

int main(int count, char** arguments) {
    CHECK(count == 2 && pthread_join(start_thread(work, NULL), NULL) == 0);
    dprintf(STDOUT_FILENO, "worked\n");
    void* block = malloc(100);
    free(opaque(block));
    if (strcmp(arguments[1], "double-free") == 0) free(block);  // NOLINT(*-unix.Malloc)
}

#ifdef OWN_OPTIONS
const char* __asan_default_options(void) { return "exitcode=9"; }
#endif
