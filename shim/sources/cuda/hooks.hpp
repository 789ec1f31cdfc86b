// The rows of table.hpp at run time, and the way from a hooked call to its handler.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#include "base/fixed_text.hpp"
#include "base/guards.hpp"
#include "sources/cuda/driver.hpp"
#include "sources/cuda/driver_memory.hpp"
#include "sources/cuda/memory.hpp"
#include "sources/cuda/table.hpp"

namespace stepleak::shim::cuda {

// One call of a hooked function, as its handler sees it, whichever back end reports it.
struct Call {
    static constexpr int pending = -1;  // The result before the call.

    const Inside& inside;
    int result;
    bool per_thread;  // Stream 0 means the thread's own stream.
    void* function;   // The real one, in a lookup.
    Released& released;
    Measurement& measurement;

    [[nodiscard]] bool is_before() const { return result == pending; }
    [[nodiscard]] bool succeeded() const { return result == 0; }

    // Also records an out-of-memory error.
    [[nodiscard]] bool acquired(std::size_t size, int device) const;
};

// A handler takes the Call and then the arguments of its function, so a row declares it. It is defined beside
// those of its kind. One that takes other arguments does not link.
template <typename... Arguments>
auto handler_for(CUresult (*)(Arguments...)) -> void (*)(const Call&, Arguments...);
// NOLINTBEGIN(bugprone-macro-parentheses): it declares a function.
#define STEPLEAK_DECLARE_HANDLER(symbol, version, timing, handler) \
    std::remove_pointer_t<decltype(handler_for(&::symbol))> handler;
// NOLINTEND(bugprone-macro-parentheses)
STEPLEAK_DRIVER_HOOKS(STEPLEAK_DECLARE_HANDLER)

// For NCCL the types are spelled out, because no one version of nccl.h has all the rows.
using Communicator = void*;
using UniqueId = std::array<char, 128>;
void on_comm_init_rank(const Call&, Communicator* made, int ranks, UniqueId, int);
void on_comm_init_rank_config(const Call&, Communicator* made, int ranks, UniqueId, int, void*);
void on_comm_init_rank_scalable(const Call&, Communicator* made, int ranks, int, int, UniqueId*, void*);
void on_comm_init_all(const Call&, Communicator* made, int count, const int*);
void on_comm_split(const Call&, Communicator, int colour, int, Communicator* made, void*);
void on_comm_shrink(const Call&, Communicator, int*, int, Communicator* made, void*, int);
void on_comm_grow(const Call&, Communicator, int ranks, const UniqueId*, int, Communicator* made, void*);
void on_comm_end(const Call&, Communicator communicator);

enum class Timing : std::uint8_t { before, after, around, lookup };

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
    [[nodiscard]] std::string_view base_name() const { return first_letters(symbol, symbol.find('_')); }
    [[nodiscard]] bool is_per_thread() const { return symbol.ends_with("_ptsz"); }
};

std::span<const Hook> hooks();

// The hooked calls of the driver, on all threads. One has ended when its handler has.
struct DriverCalls {
    std::atomic<std::uint64_t> begun = 0;
    std::atomic<std::uint64_t> ended = 0;
};
inline constinit DriverCalls driver_calls;

// One call of a hooked function, from before the real one runs until after.
class HookedCall {
public:
    // For a wrapper. It leaves the call to CUPTI where that is the back end, and to an outer wrapper where
    // another interposer lies between the two.
    void enter_wrapper(const Hook& hook, const void* arguments);
    void leave_wrapper(const Hook& hook, const void* arguments, void* function, int result);

    static void enter_callback(const Hook& hook, const void* arguments);
    static void leave_callback(const Hook& hook, const void* arguments, int result);

private:
    enum class Role : std::uint8_t { none, account, expect_callback };

    void before(const Hook& hook, const void* arguments);
    void after(const Hook& hook, const void* arguments, int result);

    Role role_ = Role::none;
    bool has_begun_ = false;
    Released released_{};
    Measurement measurement_;
};

}  // namespace stepleak::shim::cuda
