// A program that may write no file is not sent SIGXFSZ for what a tracker writes.
// hazard-stops: cannot write to
#include <sys/resource.h>

#include "common.h"

int main(void) {
    const struct rlimit none = {0, 0};
    CHECK(setrlimit(RLIMIT_FSIZE, &none) == 0);
    churn_slowly();
    puts("no signal came");
}
