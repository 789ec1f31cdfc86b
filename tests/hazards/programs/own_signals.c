// A job that sends itself SIGTERM goes on if it catches or blocks it, and ends by it from within a handler.
// hazard-exit: -15
// hazard-no-end: first
#include "common.h"

static volatile sig_atomic_t caught;

static void count(int number) { caught += number == SIGTERM; }

static void raise_again(int number) {
    signal(number, SIG_DFL);
    raise(number);
    static const char line[] = "blocked until the handler returns\n";
    if (write(STDOUT_FILENO, line, sizeof line - 1) < 0) _exit(1);
}

int main(void) {
    sigset_t term;
    int number = 0;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    errno = EDOM;
    CHECK(kill(getpid(), SIGTERM) == 0 && errno == EDOM && sigwait(&term, &number) == 0);
    sigprocmask(SIG_UNBLOCK, &term, NULL);
    signal(SIGTERM, count);
    CHECK(raise(SIGTERM) == 0 && caught == 1);
    churn_slowly();
    signal(SIGTERM, raise_again);
    raise(SIGTERM);
}
