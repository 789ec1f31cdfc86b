// Times malloc and free pairs. Prints the nanoseconds of thread time that one pair takes.
//
//     heap THREADS DEPTH PAIRS
//
// Each thread allocates DEPTH frames deep, and by two ways in turn, so that the innermost four frames of
// each stack differ from those of the one before.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { most_threads = 256, changing_frames = 4 };

static long depth;
static long pairs;

static double thread_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline void* opaque(void* pointer) {
    __asm__ volatile("" : "+r"(pointer) : : "memory");
    return pointer;
}

__attribute__((noinline)) static void* allocate(int frames, size_t size) {
    return opaque(frames == 0 ? malloc(size) : allocate(frames - 1, size));
}

static double time_pairs(long count) {
    const int frames = depth > changing_frames ? changing_frames : 0;
    const double start = thread_seconds();
    for (long i = 0; i < count; i += 2) {
        free(allocate(frames, 48));
        free(allocate(frames, 200));
    }
    return (thread_seconds() - start) / (double)count * 1e9;
}

__attribute__((noinline)) static void* descend(long frames, double* result) {
    if (frames > changing_frames) return opaque(descend(frames - 1, result));
    time_pairs(pairs / 10);
    *result = time_pairs(pairs);
    return NULL;
}

static void* work(void* result) { return descend(depth, result); }

int main(int count, char** arguments) {
    const long threads = count == 4 ? strtol(arguments[1], NULL, 10) : 0;
    if (threads < 1 || threads > most_threads) return 2;
    depth = strtol(arguments[2], NULL, 10);
    pairs = strtol(arguments[3], NULL, 10);
    pthread_t ids[most_threads];
    double results[most_threads];
    double sum = 0;
    for (long i = 0; i < threads; i++) pthread_create(&ids[i], NULL, work, &results[i]);
    for (long i = 0; i < threads; i++) {
        pthread_join(ids[i], NULL);
        sum += results[i];
    }
    printf("%.2f\n", sum / (double)threads);
    return 0;
}
