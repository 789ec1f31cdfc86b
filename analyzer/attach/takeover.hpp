// Makes one thread of another process load the shim and call its entry.
#pragma once

#include <optional>
#include <string>

#include "attach/libraries.hpp"
#include "stepleak/attach.hpp"

namespace stepleak::analyzer {

struct Reply {
    attach::Answer answer{};
    std::string loader_error{};  // May be empty.
};

// One try. None if the thread was at no safe point, is gone, or took too long, in which case it finishes
// alone. `shim` is a path as the process sees it. Throws Obstacle. SIGCHLD must be blocked.
std::optional<Reply> take_over(int pid, int thread, Libraries& libraries, const std::string& shim,
                               const attach::Request& request);

}  // namespace stepleak::analyzer
