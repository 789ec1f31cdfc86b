// Opens a file in a signal handler, as a native profiler or watchdog may.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static void open_and_close(int number) {
    const int saved = errno;
    if (number == SIGALRM) close(open("/dev/null", O_WRONLY));
    errno = saved;
}

void open_every(int microseconds) {
    const struct sigaction action = {.sa_handler = open_and_close, .sa_flags = SA_RESTART};
    const struct itimerval timer = {{0, microseconds}, {0, microseconds}};
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &timer, NULL);
}
