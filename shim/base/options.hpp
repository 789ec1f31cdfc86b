// The STEPLEAK_ variables, read once at start-up.
#pragma once

#include <cstddef>
#include <string_view>

namespace stepleak::shim {

struct Options {
    bool disabled = false;                               // STEPLEAK_DISABLE
    bool exact = false;                                  // STEPLEAK_EXACT
    bool cupti = false;                                  // STEPLEAK_CUDA=cupti
    std::size_t max_dump_size = std::size_t{256} << 20;  // STEPLEAK_MAX_SIZE, for each process
    const char* directory = nullptr;                     // STEPLEAK_DIR, made absolute
};

inline constinit Options options;
void read_options();

// The value of an environment variable; empty if it is not set.
std::string_view variable(const char* name);

}  // namespace stepleak::shim
