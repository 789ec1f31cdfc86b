// Calls that open descriptors keep their arguments, their numbers and errno, also in a signal handler, in a
// thread that is cancelled, and when no descriptor is left.
#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "common.h"

static volatile sig_atomic_t handled;

static void open_in_handler(int number) {
    const int saved = errno;  // NOLINT(*-signal-handler, cert-sig30-c): a handler must restore it
    handled += number == SIGALRM && close(open("/dev/null", O_RDONLY)) == 0;
    errno = saved;  // NOLINT(*-signal-handler, cert-sig30-c)
}

static void* wait_for_a_writer(void* path) {
    open(path, O_RDONLY);
    return NULL;
}

static void keeps_arguments(void) {
    struct stat status;
    umask(0);
    errno = EDOM;
    const int file = openat(AT_FDCWD, "made", O_CREAT | O_EXCL | O_RDWR, 0654);
    CHECK(errno == EDOM && fstat(file, &status) == 0 && unlink("made") == 0);
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    CHECK(fcntl(file, F_GETLK, &lock) == 0 && lock.l_type == F_UNLCK);
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    printf("%o %d %d %d\n", status.st_mode, fcntl(file, F_DUPFD, 77), ends[0] - file,
           fcntl(ends[1], F_GETFD));
    CHECK(fopen("missing", "r") == NULL && errno == ENOENT && opendir("/dev/null") == NULL &&
          errno == ENOTDIR);
}

static void can_be_cancelled(void) {
    pthread_t thread;
    void* result = NULL;
    CHECK(mkfifo("fifo", 0600) == 0 && pthread_create(&thread, NULL, wait_for_a_writer, "fifo") == 0);
    usleep(20000);
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    CHECK(unlink("fifo") == 0);
}

static void opens_in_a_handler(void) {
    const struct itimerval often = {{0, 200}, {0, 200}};
    const struct itimerval never = {{0, 0}, {0, 0}};
    signal(SIGALRM, open_in_handler);
    setitimer(ITIMER_REAL, &often, NULL);
    while (handled < 1000) free(malloc(100000));
    setitimer(ITIMER_REAL, &never, NULL);
}

static void runs_out(void) {
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = 64;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    int last = -1;
    for (int file = 0; file >= 0; file = dup(STDOUT_FILENO)) last = file;
    CHECK(errno == EMFILE);
    churn_slowly();
    printf("%d\n", last);
}

int main(void) {
    churn_slowly();
    keeps_arguments();
    can_be_cancelled();
    opens_in_a_handler();
    runs_out();
}
