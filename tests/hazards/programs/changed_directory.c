// No file appears where the program moves to, from it or from its child.
#include <sys/stat.h>
#include "common.h"

int main(void) {
    CHECK(mkdir("elsewhere", 0700) == 0 && chdir("elsewhere") == 0);
    churn_slowly();
    CHECK(system("ls -A") == 0);
    CHECK(rmdir("../elsewhere") == 0);
    churn_slowly();
    puts("the folder stayed empty");
}
