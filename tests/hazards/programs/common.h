// Helpers shared by the C and C++ programs.
#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SKIP_STATUS 77
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

// Reports on stdout, so that the runner's mismatch line names the broken expectation.
#define CHECK(condition)                                                   \
    do {                                                                   \
        if (!(condition)) {                                                \
            dprintf(STDOUT_FILENO, "line %d: %s\n", __LINE__, #condition); \
            _exit(1);                                                      \
        }                                                                  \
    } while (0)

// Hides a pointer from the optimiser.
static inline void* opaque(void* pointer) {
    __asm__ volatile("" : "+r"(pointer) : : "memory");
    return pointer;
}

// Allocates below one of 2^depth distinct call stacks, chosen by the bits of `path`.
__attribute__((noinline, unused)) static char* allocate_along(unsigned path, int depth, size_t size) {
    if (depth == 0) return (char*)opaque(malloc(size));
    if (path & 1) return (char*)opaque(allocate_along(path >> 1, depth - 1, size));
    char* block = allocate_along(path >> 1, depth - 1, size);
    if (block) block[0] = 0;
    return block;
}

// Gives a tracker work: blocks of many sizes from many call stacks.
static inline void churn(unsigned count) {
    for (unsigned i = 0; i < count; i++) {
        char* block = allocate_along(i, 8, 1 + i * 37 % 2000);
        CHECK(block != NULL);
        free(block);
    }
}

// Keeps allocating for about 0.3 s, so that snapshots by time fall due meanwhile.
static inline void churn_slowly(void) {
    for (int i = 0; i < 10; i++) {
        churn(1000);
        usleep(30000);
    }
}

static inline char* map_anonymous(size_t size, int protection) {
    void* start = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED);
    return (char*)start;
}

static inline pthread_t start_thread(void* (*body)(void*), void* argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

static inline void run_on_stack_of(size_t size, void* (*body)(void*)) {
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0);
    const size_t least = PTHREAD_STACK_MIN;
    CHECK(pthread_attr_setstacksize(&attributes, size > least ? size : least) == 0);
    CHECK(pthread_create(&thread, &attributes, body, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    pthread_attr_destroy(&attributes);
}

static inline int exit_code_of(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static inline void* open_plugin(const char* name, int flags) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("HAZARD_LIBS"), name);
    return dlopen(path, flags);
}
