// A pending cancellation takes effect at the thread's own next cancellation point, never inside a hook.
#include <stdatomic.h>
#include "common.h"

static atomic_int reached_the_point, cleaned_up;

static void clean_up(void* unused) {
    (void)unused;
    churn(10);
    cleaned_up++;
}

static void* work(void* unused) {
    pthread_cleanup_push(clean_up, NULL);
    pthread_cancel(pthread_self());
    churn(20000);
    munmap(map_anonymous(MIB, PROT_READ), MIB);
    reached_the_point++;
    pthread_testcancel();
    pthread_cleanup_pop(0);
    return unused;
}

int main(void) {
    for (int i = 0; i < 10; i++) {
        void* result;
        CHECK(pthread_join(start_thread(work, NULL), &result) == 0 && result == PTHREAD_CANCELED);
        usleep(25000);
    }
    printf("%d reached the point, %d cleaned up\n", reached_the_point, cleaned_up);
}
