// Every way to wait finds the children and statuses that it would alone, though snapshots come in between.
// hazard-no-end: children
#include <spawn.h>
#include <sys/resource.h>
#include "common.h"

static pid_t child_that_exits(int status) {
    pid_t child = fork();
    if (child == 0) _exit(status);
    return child;
}

static pid_t child_that_waits(void) {
    pid_t child = fork();
    if (child != 0) return child;
    for (;;) pause();
}

static void* wait_for_any(void* unused) {
    wait(NULL);
    return unused;
}

static volatile sig_atomic_t reaped;

static void reap_all(int number) {
    (void)number;
    int saved = errno;
    while (waitpid(-1, NULL, WNOHANG) > 0) reaped++;
    errno = saved;
}

int main(void) {
    int status = 0;
    siginfo_t info;
    struct rusage usage;

    pid_t child = child_that_exits(3);
    churn_slowly();  // It is a zombie meanwhile, and stays one.
    CHECK(waitid(P_PID, child, &info, WEXITED | WNOWAIT) == 0 && info.si_status == 3);
    errno = EDOM;
    CHECK(wait(&status) == child && WEXITSTATUS(status) == 3 && errno == EDOM);
    child = child_that_exits(4);
    CHECK(errno == EDOM && wait3(&status, 0, &usage) == child && WEXITSTATUS(status) == 4);
    child = child_that_exits(5);
    CHECK(waitid(P_ALL, 0, NULL, WEXITED) == 0 && errno == EDOM);
    CHECK(wait4(child, &status, 0, NULL) == -1 && errno == ECHILD);
    char* arguments[] = {"true", NULL};
    CHECK(posix_spawnp(NULL, "true", NULL, NULL, arguments, environ) == 0 && wait(NULL) > 0);
    CHECK(posix_spawn(&child, "/missing", NULL, NULL, arguments, environ) == ENOENT);

    child = child_that_waits();
    status = 77;
    CHECK(waitpid(child, &status, WNOHANG) == 0 && status == 77);
    CHECK(kill(child, SIGSTOP) == 0 && waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    void* result = NULL;
    pthread_t waiter = start_thread(wait_for_any, NULL);
    CHECK(pthread_cancel(waiter) == 0 && pthread_join(waiter, &result) == 0 && result == PTHREAD_CANCELED);
    CHECK(kill(child, SIGKILL) == 0 && exit_code_of(child) == -SIGKILL);

    // The handler interrupts hooks, and may reap a child before fork has returned.
    const struct sigaction action = {.sa_handler = reap_all, .sa_flags = SA_RESTART};
    CHECK(sigaction(SIGCHLD, &action, NULL) == 0);
    for (int i = 0; i < 50; i++) {
        child_that_exits(0);
        churn(200);
    }
    while (reaped < 50) churn(200);

    signal(SIGCHLD, SIG_IGN);
    child_that_exits(0);
    churn_slowly();
    CHECK(wait(NULL) == -1 && errno == ECHILD);
    puts("done");
}
