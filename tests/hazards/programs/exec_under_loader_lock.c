// Children call exec while another thread keeps taking the loader's lock. In the child of a raw clone that
// lock may stay taken for good.
#include <link.h>
#include <sys/syscall.h>
#include "common.h"

static volatile int is_done;

static int dawdle(struct dl_phdr_info* module, size_t size, void* context) {
    (void)module, (void)size, (void)context;
    usleep(2000);
    return 1;
}

static void* hold_loader_lock(void* unused) {
    while (!is_done) {
        dl_iterate_phdr(dawdle, NULL);
        usleep(200);
    }
    return unused;
}

static void* start_by_vfork(void* unused) {
    char* arguments[] = {"true", NULL};
    pid_t child = vfork();
    if (child == 0) {
        execvp("true", arguments);
        _exit(127);
    }
    CHECK(exit_code_of(child) == 0);
    return unused;
}

int main(void) {
    char* arguments[] = {"true", NULL};
    churn(300);
    pthread_t holder = start_thread(hold_loader_lock, NULL);
    for (int i = 0; i < 10; i++) {
        pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
        if (child == 0) {
            execv("/bin/true", arguments);
            syscall(SYS_exit_group, 127);
        }
        CHECK(exit_code_of(child) == 0);
        start_by_vfork(NULL);
        run_on_stack_of(64 * KIB, start_by_vfork);  // A thread that has never allocated.
    }
    is_done = 1;
    CHECK(pthread_join(holder, NULL) == 0);
    puts("done");
}
