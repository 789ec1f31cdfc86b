// The rows of table.hpp at run time, and the way from a back end to their handlers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "hooks/cuda/handlers.hpp"

namespace stepleak::shim::cuda {

enum class Timing : std::uint8_t { before, after, lookup };

struct Hook {
    std::string_view symbol;
    int version;
    Timing timing;
    std::uint32_t callback;  // CUPTI's id, or 0 for a function of NCCL.

    // The arguments are laid out as the members of a struct, which is how CUPTI gives them.
    void (*handle)(const Call&, const void* arguments);

    // The wrapper that forwards to this function, or null if too many other functions have one already.
    void* (*wrap)(void* function);

    [[nodiscard]] bool is_driver() const { return callback != 0; }
    [[nodiscard]] bool is_per_thread() const { return symbol.ends_with("_ptsz"); }
};

std::span<const Hook> hooks();

// One call of a hooked function, from before the real one runs until after.
class Crossing {
public:
    // For a wrapper. It leaves the call to CUPTI where that is the back end, and to an outer wrapper where
    // another interposer lies between the two.
    void enter_wrapper(const Hook& hook, const void* arguments);
    void leave_wrapper(const Hook& hook, const void* arguments, void* function, int result);

    static void enter_callback(const Hook& hook, const void* arguments);
    static void leave_callback(const Hook& hook, const void* arguments, int result);

private:
    enum class Duty : std::uint8_t { none, account, expect_callback };

    void before(const Hook& hook, const void* arguments);
    void after(const Hook& hook, const void* arguments, int result);

    Duty duty_ = Duty::none;
    Released released_{};
};

// What the job gets in the place of a function that it has looked up.
void* wrapper_for(const Hook& hook, void* function);

// The real function behind an exported hook, or null.
void* find_linked(const Hook& hook);

}  // namespace stepleak::shim::cuda
