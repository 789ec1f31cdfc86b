// A collector stops an allocating thread with a signal, changes some pages, and lets the thread go on.
#include <semaphore.h>
#include <signal.h>

#include "common.h"

static sem_t stopped, released;

static void pause_thread(int number) {
    (void)number;
    sem_post(&stopped);   // NOLINT(*-signal-handler, cert-sig30-c): collectors do just this
    sem_wait(&released);  // NOLINT(*-signal-handler, cert-sig30-c)
}

static void* allocate(void* unused) {
    for (;;) free(opaque(malloc(20000)));
    return unused;
}

int main(void) {
    alarm(40);
    char* page = map_anonymous(4 * KIB, PROT_NONE);
    sem_init(&stopped, 0, 0);
    sem_init(&released, 0, 0);
    signal(SIGUSR1, pause_thread);
    const pthread_t thread = start_thread(allocate, NULL);
    for (int i = 0; i < 100; i++) {
        usleep(1000);
        pthread_kill(thread, SIGUSR1);
        sem_wait(&stopped);
        CHECK(mprotect(page, 4 * KIB, PROT_READ | PROT_WRITE) == 0);
        CHECK(madvise(page, 4 * KIB, MADV_DONTNEED) == 0 && mprotect(page, 4 * KIB, PROT_NONE) == 0);
        sem_post(&released);
    }
    puts("done");
}
