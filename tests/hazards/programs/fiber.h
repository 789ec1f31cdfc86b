// Helpers for programs that allocate on stacks of their own.
#pragma once

#include <alloca.h>
#include <ucontext.h>

#include "common.h"

// Where a fiber returns or yields to.
static ucontext_t scheduler;

__attribute__((noinline)) static void descend(unsigned frames) {
    volatile char padding[200] = {0};
    if (frames > 0) {
        descend(frames - 1);
    } else {
        free(opaque(malloc(20000)));
    }
    padding[1] = padding[0];
}

__attribute__((noinline)) static void allocate_below(size_t gap, unsigned frames) {
    opaque(alloca(gap));
    descend(frames);
}

static inline void start_fiber(ucontext_t* fiber, void (*body)(void), char* stack, size_t size) {
    getcontext(fiber);
    fiber->uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    fiber->uc_link = &scheduler;
    makecontext(fiber, body, 0);
    swapcontext(&scheduler, fiber);
}
