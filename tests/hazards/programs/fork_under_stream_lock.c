// fork takes the C library's stream locks after every fork handler has run, while another thread
// allocates under them.
#include <stdatomic.h>
#include "common.h"

static atomic_bool stop;

static ssize_t allocate_and_discard(void* cookie, const char* text, size_t size) {
    (void)cookie, (void)text;
    free(opaque(malloc(64 * KIB)));
    return (ssize_t)size;
}

static void* flush_until_stopped(void* unused) {
    FILE* stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = allocate_and_discard});
    while (!stop) {
        fputc('x', stream);
        fflush(NULL);
    }
    fclose(stream);
    return unused;
}

int main(void) {
    pthread_t flusher = start_thread(flush_until_stopped, NULL);
    for (int i = 0; i < 40; i++) {
        pid_t child = fork();
        if (child == 0) {
            churn(100);
            _exit(0);
        }
        CHECK(exit_code_of(child) == 0);
    }
    stop = 1;
    pthread_join(flusher, NULL);
    puts("40 children");
}
