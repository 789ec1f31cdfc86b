// Starts a child in each way. Every process keeps a block whose size tells which one it is.
#include <spawn.h>
#include <stdlib.h>
#include <stepleak/stepleak.h>
#include <sys/wait.h>
#include <unistd.h>

extern char** environ;

static void* volatile kept;

static void keep(size_t size) {
    kept = malloc(size);
    stepleak_mark("kept");
}

int main(int count, char** arguments) {
    if (count > 1) {
        keep(strtol(arguments[1], NULL, 10));
        return 0;
    }
    keep(50000);
    if (fork() == 0) {
        free(kept);
        keep(50001);
        _exit(3);
    }
    if (fork() == 0) {
        if (chdir("/") == 0) execl(arguments[0], arguments[0], "50002", NULL);
        _exit(1);
    }
    char* spawned[] = {arguments[0], "50003", NULL};
    pid_t child = 0;
    posix_spawn(&child, arguments[0], NULL, NULL, spawned, environ);
    while (wait(NULL) > 0) continue;
    return execl(arguments[0], arguments[0], "50004", NULL);
}
