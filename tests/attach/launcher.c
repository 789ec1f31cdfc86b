/* Runs its arguments as a child, and waits for that. */
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char** arguments) {
    if (count > 1 && fork() == 0) return execv(arguments[1], arguments + 1);
    int status = 0;
    return wait(&status) < 0 || status != 0;
}
