// Defines the same symbol as the library it depends on.
// hazard-flags: -Wl,--no-as-needed,-rpath,$ORIGIN/private -Lprivate -l:inner.so
#include <dlfcn.h>

const char* layer(void) { return "outer"; }

const char* look_up(void* handle) {
    const char* (*found)(void) = dlsym(handle, "layer");
    return found ? found() : "nothing";
}
