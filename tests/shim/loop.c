// A loop with many short-lived blocks in each step, some of which it can start to keep.
//
//     loop [steps=N] [blocks=N] [keep=BLOCKS] [from=STEP] [every=STEPS]
//          [carry=BLOCKS] [pause=MICROSECONDS] [announce=1] [silent=1]
//
// It keeps BLOCKS blocks of 64 bytes in every `every`th step after `from`. They come from the same call as
// the others. `carry` is how many more live until the next step.
// `announce` prints the number of each finished step, and `silent` leaves out stepleak_step().
#include <stdio.h>
#include <stdlib.h>
#include <stepleak/stepleak.h>
#include <string.h>
#include <unistd.h>

static long setting(char** arguments, const char* name, long otherwise) {
    for (; *arguments != NULL; arguments++) {
        if (strncmp(*arguments, name, strlen(name)) == 0) return strtol(*arguments + strlen(name), NULL, 10);
    }
    return otherwise;
}

__attribute__((noinline)) void* make_record(void) {
    void* block = malloc(64);
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

static void** replace_list(void** list, long length) {
    while (list != NULL) {
        void** rest = (void**)*list;
        free((void*)list);
        list = rest;
    }
    for (long i = 0; i < length; i++) {
        void** node = (void**)malloc(256);
        if (node == NULL) break;
        *node = (void*)list;
        list = node;
    }
    return list;
}

int main(int count, char** arguments) {
    (void)count;
    const long steps = setting(arguments, "steps=", 100);
    const long blocks_per_step = setting(arguments, "blocks=", 300);
    const long keep = setting(arguments, "keep=", 0);
    const long from = setting(arguments, "from=", 0);
    const long every = setting(arguments, "every=", 1);
    const long pause = setting(arguments, "pause=", 0);
    const long carry = setting(arguments, "carry=", 0);
    void** carried = NULL;
    for (long step = 1; step <= steps; step++) {
        const long kept = step > from && step % every == 0 ? keep : 0;
        for (long i = 0; i < blocks_per_step; i++) {
            void* block = make_record();
            if (i >= kept) free(block);
        }
        carried = replace_list(carried, carry);
        if (!setting(arguments, "silent=", 0)) stepleak_step();
        if (setting(arguments, "announce=", 0)) dprintf(STDOUT_FILENO, "%ld\n", step);
        if (pause > 0) usleep(pause);
    }
    replace_list(carried, 0);
    return puts("done") < 0;
}
