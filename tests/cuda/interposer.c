// Another preloaded tool. It turns each device allocation that it is asked for by dlsym into managed memory,
// and finds the driver through dlsym itself.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

static int allocate(unsigned long long* address, size_t size) {
    int (*managed)(unsigned long long*, size_t, unsigned) =
        dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuMemAllocManaged");
    puts("redirected");
    return managed(address, size, 1);
}

void* dlsym(void* library, const char* name) {
    if (strcmp(name, "cuMemAlloc_v2") == 0) return allocate;
    void* (*real)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    return real(library, name);
}
