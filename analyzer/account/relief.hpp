// What each remedy would have freed when a device ran out.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "account/composition.hpp"

namespace stepleak::analyzer {

struct Shortage;

struct Relief {
    enum class Kind : std::uint8_t {
        smaller_batch,
        checkpointing,
        sharded_optimizer,
        expandable_segments,
        drop_holder
    };

    Kind kind{};
    std::int64_t frees = 0;
    int divisor = 0;     // Of the batch, or of the optimizer's state.
    std::string name{};  // Of the module, or the path of the holder.
};

constexpr std::string_view name_of(Relief::Kind kind) {
    constexpr std::array<std::string_view, 5> names = {"smaller_batch", "checkpointing", "sharded_optimizer",
                                                       "expandable_segments", "drop_holder"};
    return names.at(static_cast<std::size_t>(kind));
}

// Those that free enough for the request, or else the best few. `request` is what that was for.
std::vector<Relief> find_reliefs(const Composition& live, const Shortage& shortage, Use request,
                                 int world_size);

}  // namespace stepleak::analyzer
