// A job killed by a signal is seen by its parent as killed by it, not as exiting with 143.
// hazard-exit: -15
// hazard-no-end: first
#include "common.h"

int main(void) {
    churn(1000);
    dprintf(STDOUT_FILENO, "terminating\n");
    raise(SIGTERM);
}
