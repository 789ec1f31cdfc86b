/* Fills the general and the SVE registers, spins until SIGUSR1, and says whether they are as they were. */
#ifdef __aarch64__
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PREDICATES "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define VECTORS PREDICATES ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define GENERAL "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,30"
#define MOVE_ALL(operation, place)                         \
    ".irp n," VECTORS "; " operation " z\\n, [%[" place    \
    "], #\\n, mul vl]; .endr\n"                            \
    ".irp n," PREDICATES "; " operation " p\\n, [%[" place \
    "], #-1 - \\n, mul vl]; .endr\n"                       \
    ".irp n," GENERAL "; " operation " x\\n, [%[" place "], #8192 + 8 * \\n]; .endr\n"

enum { predicate_bytes = 512, size = predicate_bytes + 8192 + 256 };

static volatile sig_atomic_t is_told;
static char before[size], after[size];

static void note(int signal) { is_told = signal; }

static void copy_through_registers(const char* from, char* to, const volatile sig_atomic_t* is_over) {
    long scratch = 0;
    __asm__ volatile(
        MOVE_ALL("ldr", "from") "1: ldr %w[scratch], [%[is_over]]; cbz %w[scratch], 1b\n" MOVE_ALL("str",
                                                                                                   "to")
        : [scratch] "=&r"(scratch)
        : [from] "r"(from + predicate_bytes), [to] "r"(to + predicate_bytes), [is_over] "r"(is_over)
        : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14",
          "x15", "x16", "x17", "x18", "x30", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", "memory");
}

int main(void) {
    static char expected[size];
    for (int i = 0; i < size; ++i) before[i] = (char)(1 + rand() % 255);
    copy_through_registers(before, expected, &(sig_atomic_t){1});
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note}, NULL);
    puts("under way");
    fflush(stdout);
    copy_through_registers(before, after, &is_told);
    puts(memcmp(expected, after, size) == 0 ? "kept" : "changed");
}
#endif
