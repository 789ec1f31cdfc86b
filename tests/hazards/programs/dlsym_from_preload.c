// The user's own preload still sees every malloc, and its RTLD_NEXT does not lead back to it.
// hazard-env: LD_PRELOAD={root}/libs/counting_preload.so
#include "common.h"

int main(void) {
    unsigned long (*malloc_calls)(void) = dlsym(RTLD_DEFAULT, "malloc_calls");
    CHECK(malloc_calls != NULL);
    unsigned long before = malloc_calls();
    churn(1000);
    CHECK(malloc_calls() - before >= 1000);
    puts("the other preload saw the calls");
}
