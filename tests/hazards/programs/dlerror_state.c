// The tracker's own look-ups neither set, clear nor overwrite the program's dlerror.
#include "common.h"

// First uses matter most: hooks often resolve the real function lazily.
static void use_hooked_functions(void) {
    churn(500);
    free(realloc(opaque(calloc(1, 8)), 64));
    free(opaque(aligned_alloc(64, 64)));
    munmap(mremap(map_anonymous(MIB, PROT_READ), MIB, 2 * MIB, MREMAP_MAYMOVE), 2 * MIB);
}

static void* work(void* unused) {
    CHECK(dlerror() == NULL);
    CHECK(dlopen("libhazard-missing.so", RTLD_NOW) == NULL);
    use_hooked_functions();
    const char* message = dlerror();
    CHECK(message != NULL);
    use_hooked_functions();
    puts(message);
    CHECK(dlerror() == NULL);

    CHECK(dlsym(RTLD_DEFAULT, "hazard_missing") == NULL);
    use_hooked_functions();
    CHECK((message = dlerror()) != NULL);
    puts(basename(message));  // Names the caller of dlsym.
    CHECK(dlsym(RTLD_DEFAULT, "malloc") != NULL && dlerror() == NULL);
    return unused;
}

int main(void) {
    work(NULL);
    pthread_join(start_thread(work, NULL), NULL);
}
