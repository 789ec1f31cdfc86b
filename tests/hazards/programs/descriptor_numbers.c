// The program gets the descriptor numbers that it would get alone, and none leaks through exec.
#include <fcntl.h>
#include "common.h"

int main(int argc, char** argv) {
    churn_slowly();
    for (int i = 0; i < 100; i++) printf("%d ", open("/dev/null", O_RDONLY | O_CLOEXEC));
    fflush(stdout);
    if (argc == 1) CHECK(execl(argv[0], argv[0], "again", NULL) != -1);
}
