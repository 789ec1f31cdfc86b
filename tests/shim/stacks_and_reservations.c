// Memory that comes neither from malloc nor straight from mmap. Each of 60 steps does what the argument
// names.
#include <stepleak/stepleak.h>

#include "../hazards/programs/common.h"

#define PIECE (64 * KIB)

static void* rest(void* seconds) {
    free(opaque(malloc(100)));  // Gives the thread an arena.
    sleep((unsigned)(uintptr_t)seconds);
    return NULL;
}

static void waiting_thread(void) { pthread_detach(start_thread(rest, (void*)600)); }

static void unjoined_thread(void) { start_thread(rest, NULL); }

static void ever_more_threads_at_once(int step) {
    pthread_t threads[60];
    for (int i = 0; i < step; i++) threads[i] = start_thread(rest, NULL);
    for (int i = 0; i < step; i++) pthread_join(threads[i], NULL);
    pthread_detach(start_thread(rest, NULL));
}

// The pages that are in use already are named again.
static void commit(char* start, size_t size) {
    CHECK(mprotect(start, size, PROT_READ | PROT_WRITE) == 0);
    memset(start, 1, size);
}

static void sliding_window(char* start) {
    commit(start, PIECE);
    CHECK(madvise(start - PIECE, PIECE, MADV_DONTNEED) == 0 &&
          mprotect(start - PIECE, PIECE, PROT_NONE) == 0);
}

// Taking all access away does not give the pages back.
static void hide(void) {
    char* piece = map_anonymous(PIECE, PROT_READ | PROT_WRITE);
    memset(piece, 1, PIECE);
    CHECK(mprotect(piece, PIECE, PROT_NONE) == 0);
}

static void use_and_drop(char* start) {
    commit(start, PIECE);
    CHECK(madvise(start, PIECE, MADV_DONTNEED) == 0);
}

int main(int count, char** arguments) {
    CHECK(count == 2);
    char* reserved = map_anonymous(1024 * MIB, PROT_NONE);
    char* heap = aligned_alloc(PIECE, 61 * PIECE);
    for (int step = 1; step <= 60; step++) {
        if (strcmp(arguments[1], "waiting_thread") == 0) waiting_thread();
        if (strcmp(arguments[1], "unjoined_thread") == 0) unjoined_thread();
        if (strcmp(arguments[1], "commit") == 0) commit(reserved, step * PIECE);
        if (strcmp(arguments[1], "hide") == 0) hide();
        if (strcmp(arguments[1], "healthy") == 0) {
            ever_more_threads_at_once(step);
            sliding_window(reserved + step * PIECE);
            use_and_drop(reserved + 512 * MIB + step * PIECE);
            commit(heap + step * PIECE, PIECE);
            CHECK(mprotect(map_anonymous(PIECE, PROT_NONE), PIECE, PROT_READ) == 0);
        }
        stepleak_step();
    }
}
