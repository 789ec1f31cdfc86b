/* Tells stepleak about a program's steps, trials and allocators. There is nothing to link: without the
 * preloaded shim, each call does nothing. All are thread-safe, and none may be called from a signal handler.
 */
#ifndef STEPLEAK_STEPLEAK_H
#define STEPLEAK_STEPLEAK_H

#include <stddef.h>

/* In a program that is not position-independent, the linker would settle an ordinary weak reference as
 * null. One through the global offset table is left to the loader. */
#if defined(__linux__) && defined(__GNUC__) && defined(__x86_64__)
#define STEPLEAK_LOAD_ADDRESS(name) \
    "{movq " name "@GOTPCREL(%%rip), %0|mov %0, QWORD PTR " name "@GOTPCREL[rip]}"
#elif defined(__linux__) && defined(__GNUC__) && defined(__aarch64__)
#define STEPLEAK_LOAD_ADDRESS(name) "adrp %0, :got:" name "\n\tldr %0, [%0, :got_lo12:" name "]"
#endif

#ifdef STEPLEAK_LOAD_ADDRESS
/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
#define STEPLEAK_CALL_SHIM(name, parameters, arguments)                               \
    do {                                                                              \
        void(*function) parameters;                                                   \
        __asm__(".weak " #name "\n\t" STEPLEAK_LOAD_ADDRESS(#name) : "=r"(function)); \
        if (function) function arguments;                                             \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */
#else
#define STEPLEAK_CALL_SHIM(name, parameters, arguments) ((void)0)
#endif

/* Call it at the end of each turn of the main loop. It replaces the steps that stepleak finds by itself. */
static __inline__ void stepleak_step(void) { STEPLEAK_CALL_SHIM(stepleak_shim_step, (void), ()); }

/* Call it before building each model or trainer that the program builds again and again. */
static __inline__ void stepleak_trial(void) { STEPLEAK_CALL_SHIM(stepleak_shim_trial, (void), ()); }

/* Takes a snapshot that `stepleak diff` knows as mark:NAME. */
static __inline__ void stepleak_mark(const char* name) {
    (void)name;
    STEPLEAK_CALL_SHIM(stepleak_shim_mark, (const char*), (name));
}

/* Declares an allocator that hands out parts of larger blocks, on the host or on a GPU. Reports show NAME as
 * a domain: up to 32 lowercase letters, digits and underscores. The result is for the two calls below. */
static __inline__ int stepleak_pool(const char* name) {
    int pool = 0;
    (void)name;
    STEPLEAK_CALL_SHIM(stepleak_shim_pool, (const char*, int*), (name, &pool));
    return pool;
}

/* Call it after the allocator has chosen a block, on the thread that asked for it. */
static __inline__ void stepleak_allocated(int pool, const void* block, size_t size) {
    (void)pool, (void)block, (void)size;
    STEPLEAK_CALL_SHIM(stepleak_shim_allocated, (int, const void*, size_t), (pool, block, size));
}

/* Call it before the allocator takes the block back. */
static __inline__ void stepleak_released(int pool, const void* block) {
    (void)pool, (void)block;
    STEPLEAK_CALL_SHIM(stepleak_shim_released, (int, const void*), (pool, block));
}

#undef STEPLEAK_CALL_SHIM
#undef STEPLEAK_LOAD_ADDRESS

#endif
