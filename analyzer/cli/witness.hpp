#pragma once

#include <sys/types.h>

namespace stepleak::analyzer {

// An idle process in our process group. A signal does not say whether it was sent to us or to the whole
// group, as by a terminal or by killpg(), in which case the job has it already. If the witness got it too, it
// was.
class Witness {
public:
    // All signals are blocked. Where no process can be started, the witness sees nothing.
    Witness();
    ~Witness();
    Witness(const Witness&) = delete;
    Witness& operator=(const Witness&) = delete;
    Witness(Witness&&) = delete;
    Witness& operator=(Witness&&) = delete;

    // Each signal is seen once.
    bool has_seen(int signal);

private:
    void dismiss();

    pid_t pid_ = -1;
    int socket_ = -1;
};

}  // namespace stepleak::analyzer
