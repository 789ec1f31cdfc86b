/* An allocator that reports its blocks. usage: pool mapping|heap|malloc keep|return */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "stepleak/stepleak.h"

enum { block_size = 200000, chunk_size = 20 * block_size, steps = 200 };

static int pool;
static const char* source;
static char* next;
static char* end;
static char* spare;

static char* new_chunk(void) {
    if (strcmp(source, "heap") == 0) return malloc(chunk_size);
    return mmap(NULL, chunk_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static char* take(void) {
    char* block = spare;
    spare = NULL;
    if (block == NULL && strcmp(source, "malloc") == 0) block = malloc(block_size);
    if (block == NULL) {
        if (next == end) {
            next = new_chunk();
            end = next + chunk_size;
        }
        block = next;
        next += block_size;
    }
    stepleak_allocated(pool, block, block_size);
    return block;
}

static void give_back(char* block) {
    stepleak_released(pool, block);
    spare = block;
}

int main(int count, char** arguments) {
    if (count != 3) return 2;
    source = arguments[1];
    pool = stepleak_pool("frames");
    for (int step = 0; step < steps; ++step) {
        char* frame = take();
        memset(frame, 1, block_size);
        if (strcmp(arguments[2], "return") == 0) give_back(frame);
        stepleak_step();
    }
    return 0;
}
