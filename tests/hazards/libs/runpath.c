// hazard-flags: -Wl,--enable-new-dtags,-rpath,$ORIGIN/private
#include <dlfcn.h>

const char* load_inner(void) { return dlopen("inner.so", RTLD_NOW) ? "found through RUNPATH" : dlerror(); }
