/* Takes steps until its input ends. usage: loop keep|ring|free
 * As a library, it gives keep_block(). */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <stepleak/stepleak.h>
#include <string.h>

enum { size = 20000, ring_size = 5000 };

static void* volatile ring[ring_size];
static void* volatile last;

static void* new_block(void) { return memset(malloc(size), 1, size); }

void keep_block(void) { last = new_block(); }

int main(int count, char** arguments) {
    const char* mode = count > 1 ? arguments[1] : "free";
    for (int i = 0; i < ring_size; ++i) ring[i] = new_block();
    puts("under way");
    fflush(stdout);
    struct pollfd input = {0, POLLIN, 0};
    for (long step = 0; poll(&input, 1, 3) == 0; ++step) {
        if (strcmp(mode, "ring") == 0) {
            free(ring[step % ring_size]);
            ring[step % ring_size] = new_block();
        } else {
            keep_block();
            if (strcmp(mode, "free") == 0) free(last);
        }
        stepleak_step();
    }
    return 0;
}
