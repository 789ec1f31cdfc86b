// A child made without fork's handlers allocates, and leaves its parent's file alone.
#include <sys/syscall.h>
#include "common.h"

int main(void) {
    churn(1000);
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    churn_slowly();
    if (child == 0) exit(4);
    printf("child exited %d\n", exit_code_of(child));
}
