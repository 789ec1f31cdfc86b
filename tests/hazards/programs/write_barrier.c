// A collector's fault handler calls mprotect, on a small stack, while another thread protects pages too.
#include "common.h"

static void on_fault(int number, siginfo_t* fault, void* context) {
    (void)number, (void)context;
    char* address = fault->si_addr;
    const size_t page = getpagesize();
    if (mprotect(address - (uintptr_t)address % page, page, PROT_READ | PROT_WRITE) != 0) _exit(2);
}

static void* collect(void* unused) {
    const stack_t stack = {.ss_sp = map_anonymous(32 * KIB, PROT_READ | PROT_WRITE), .ss_size = 32 * KIB};
    CHECK(sigaltstack(&stack, NULL) == 0);
    char* pages = map_anonymous(MIB, PROT_NONE);
    for (int round = 0; round < 10; round++) {
        for (size_t offset = 0; offset < MIB; offset += getpagesize()) CHECK(pages[offset]++ == round);
        churn(200);
        CHECK(mprotect(pages, MIB, round % 2 ? PROT_READ : PROT_NONE) == 0);
    }
    CHECK(mprotect(pages + 1, KIB, PROT_READ) == -1 && errno == EINVAL);
    return unused;
}

int main(void) {
    const struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
    const pthread_t other = start_thread(collect, NULL);
    collect(NULL);
    pthread_join(other, NULL);
    puts("every page was kept");
}
