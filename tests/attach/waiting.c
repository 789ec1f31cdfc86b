/* Waits in one call until its input ends or a signal comes, and says what the call gave. usage: waiting CALL
 * `spin` computes instead, and checks its registers and errno. `callback` waits inside qsort. */
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t is_told;

static void note(int signal) { is_told = signal; }

static void* read_input(void* unused) {
    char letter = 0;
    return read(0, &letter, 1) == 0 ? unused : (void*)&is_told;
}

static int spin(void) {
    volatile double one = 1;
    double sums[8] = {0};
    long count = 0;
    errno = EDOM;
    for (; !is_told; ++count) {
        const double term = one;
        for (int i = 0; i < 8; ++i) sums[i] += term * i;
    }
    return sums[7] == 7.0 * (double)count && *(volatile int*)&errno == EDOM ? 0 : -2;
}

static int wait_in_comparison(const void* left, const void* right) {
    (void)left, (void)right;
    return read_input(NULL) != NULL;
}

static long call(const char* name) {
    char letters[2] = {0};
    if (strcmp(name, "read") == 0) return read(0, letters, 1);
    if (strcmp(name, "poll") == 0) return poll(&(struct pollfd){0, POLLIN, 0}, 1, 100000);
    if (strcmp(name, "pause") == 0) return pause();
    if (strcmp(name, "spin") == 0) return spin();
    if (strcmp(name, "sleep") == 0) return nanosleep(&(struct timespec){2, 0}, NULL);
    if (strcmp(name, "callback") == 0) return qsort(letters, 2, 1, wait_in_comparison), 0;
    if (strcmp(name, "epoll") == 0) {
        const int poller = epoll_create1(0);
        struct epoll_event event = {.events = EPOLLIN};
        epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
        return epoll_wait(poller, &event, 1, -1);
    }
    if (strcmp(name, "join") == 0) {
        pthread_t thread = 0;
        pthread_create(&thread, NULL, read_input, NULL);
        return pthread_join(thread, NULL);
    }
    fd_set input;
    FD_ZERO(&input);
    FD_SET(0, &input);
    return select(1, &input, NULL, NULL, NULL);
}

int main(int count, char** arguments) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note}, NULL);
    puts("under way");
    fflush(stdout);
    const long result = call(arguments[count - 1]);
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    printf("%ld%s%s\n", result, result == -1 && errno == EINTR ? " EINTR" : "",
           sigisemptyset(&blocked) ? "" : " blocked");
    return 0;
}
