// A program with an allocator of its own, which no preloaded library can come ahead of.
#include <stddef.h>

void* __libc_malloc(size_t size);

void* malloc(size_t size) { return __libc_malloc(size); }

int main(void) { return malloc(1) == NULL; }
