// A program to link statically, so that it records nothing.
//
//     helper MEGABYTES [wait]
//
// It touches that much memory. With `wait` it does so in a child, prints a line, and lives until its input
// ends.
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char** arguments) {
    const size_t size = strtoul(arguments[1], NULL, 10) * 1000000 + 1;
    if (count > 2 && fork() != 0) return wait(NULL) < 0;
    char* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return 1;
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size; at += 4096) memory[at] = 1;
    char letter = '\n';
    return count > 2 && (write(STDOUT_FILENO, &letter, 1) != 1 || read(STDIN_FILENO, &letter, 1) < 0);
}
