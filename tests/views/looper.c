// Keeps a block in each step. With an argument it then waits, without allocating, until its input ends.
#include <stdlib.h>
#include <stepleak/stepleak.h>
#include <unistd.h>

#ifndef BLOCK
#define BLOCK 50000
#endif

void* volatile kept;

__attribute__((noinline)) static void keep_a_block(void) { kept = malloc(BLOCK); }

int main(int count, char** words) {
    (void)words;
    for (int step = 0; step < 40; ++step) {
        keep_a_block();
        stepleak_step();
    }
    char letter = 0;
    if (count > 1 && write(STDOUT_FILENO, "ready\n", 6) == 6) return (int)read(STDIN_FILENO, &letter, 1);
    return 0;
}
