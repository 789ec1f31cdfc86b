// The STEPLEAK_ variables, read once at start-up, or what `stepleak attach` asks for in their place.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "stepleak/attach.hpp"

namespace stepleak::shim {

// The tightest limits on growth that the user has set, in bytes. They never exceed these defaults.
struct GrowthLimits {
    std::int64_t per_step = 4 << 10;
    std::int64_t per_trial = 128 << 10;
    std::int64_t per_second = 64 << 10;
};

struct Options {
    bool disabled = false;                               // STEPLEAK_DISABLE
    bool exact = false;                                  // STEPLEAK_EXACT
    bool cupti = false;                                  // STEPLEAK_CUDA=cupti
    std::size_t max_dump_size = std::size_t{256} << 20;  // STEPLEAK_MAX_SIZE, for each process
    const char* directory = nullptr;                     // STEPLEAK_DIR, made absolute
    std::string_view run;                                // STEPLEAK_RUN
    GrowthLimits limits;                                 // STEPLEAK_GROWTH_LIMITS
};

inline constinit Options options;
void read_options();
void take_options(const attach::Request& request);

// The value of an environment variable; empty if it is not set.
std::string_view variable(const char* name);

}  // namespace stepleak::shim
