// A plugin's own operator new is the one that it calls.
#include "common.h"

int main(void) {
    void* plugin = open_plugin("own_new.so", RTLD_NOW);
    CHECK(plugin != NULL);
    int (*count_own_calls)(void) = dlsym(plugin, "count_own_calls");
    printf("%d calls\n", count_own_calls());
}
