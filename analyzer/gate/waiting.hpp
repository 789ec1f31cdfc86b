// Finds a launcher that waits while its job runs where nothing records it. It looks like a healthy program
// without steps.
#pragma once

#include <optional>
#include <string>

#include "run/dump.hpp"

namespace stepleak::analyzer {

struct Wait {
    const Member* parent = nullptr;
    std::string program;  // That it has started.
};

// For a run that is judged by time alone.
std::optional<Wait> find_wait_for_other_job(const Dump& dump);

}  // namespace stepleak::analyzer
