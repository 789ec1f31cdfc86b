// dlsym searches the scope of its caller, which a wrapper that calls it would replace with its own.
#include "common.h"

int main(void) {
    void* plugin = open_plugin("outer.so", RTLD_NOW | RTLD_LOCAL);
    CHECK(plugin != NULL);
    const char* (*look_up)(void* handle) = dlsym(plugin, "look_up");
    CHECK(strcmp(look_up(RTLD_DEFAULT), "outer") == 0);
    CHECK(strcmp(look_up(RTLD_NEXT), "inner") == 0);
    CHECK(dlsym(RTLD_DEFAULT, "layer") == NULL);
    puts("each look-up kept its scope");
}
