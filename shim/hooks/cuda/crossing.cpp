#include "hooks/cuda/cupti.hpp"
#include "hooks/cuda/gauges.hpp"
#include "hooks/cuda/hooks.hpp"
#include "policy/boundaries.hpp"

namespace stepleak::shim::cuda {
namespace {

struct CrossingState {
    bool in_wrapper = false;
    bool wrapper_accounts = false;
    bool saw_callback = false;
    int callback_depth = 0;
    Crossing callback;
};

constinit thread_local CrossingState thread_state;

}  // namespace

void Crossing::before(const Hook& hook, const void* arguments) {
    released_ = {};
    const Inside inside;
    if (!inside) return;
    // Not after the call, when a new segment of PyTorch's still waits for its first tensor.
    poll_clock(inside);
    if (hook.timing == Timing::before)
        hook.handle({inside, 0, hook.is_per_thread(), nullptr, released_}, arguments);
}

void Crossing::after(const Hook& hook, const void* arguments, int result) {
    const Inside inside;
    if (!inside) return;
    if (hook.timing == Timing::after) {
        hook.handle({inside, result, hook.is_per_thread(), nullptr, released_}, arguments);
    } else if (result != 0) {
        restore_allocation(released_);
    }
    poll_device_gauges(inside);
}

void Crossing::enter_wrapper(const Hook& hook, const void* arguments) {
    if (hook.timing == Timing::lookup) return;
    duty_ = Duty::account;
    if (hook.is_driver()) {
        if (const Inside inside; inside && !thread_state.in_wrapper) {
            connect_to_driver(inside);
            if (choose_back_end(inside) == BackEnd::cupti) duty_ = Duty::expect_callback;
        } else {
            duty_ = Duty::none;
            return;
        }
        thread_state.in_wrapper = true;
        thread_state.wrapper_accounts = duty_ == Duty::account;
        thread_state.saw_callback = false;
    }
    if (duty_ == Duty::account) before(hook, arguments);
}

void Crossing::leave_wrapper(const Hook& hook, const void* arguments, void* function, int result) {
    if (hook.timing == Timing::lookup) {
        const Inside inside;
        hook.handle({inside, result, false, function, released_}, arguments);
        return;
    }
    if (duty_ == Duty::none) return;
    if (duty_ == Duty::expect_callback && result == 0 && !thread_state.saw_callback) {
        abandon_cupti();
        before(hook, arguments);
        duty_ = Duty::account;
    }
    if (duty_ == Duty::account) after(hook, arguments, result);
    if (hook.is_driver()) thread_state.in_wrapper = thread_state.wrapper_accounts = false;
}

void Crossing::enter_callback(const Hook& hook, const void* arguments) {
    if (thread_state.wrapper_accounts || ++thread_state.callback_depth > 1) return;
    thread_state.saw_callback = true;
    thread_state.callback.before(hook, arguments);
}

void Crossing::leave_callback(const Hook& hook, const void* arguments, int result) {
    if (thread_state.wrapper_accounts || thread_state.callback_depth == 0) return;
    if (--thread_state.callback_depth == 0) thread_state.callback.after(hook, arguments, result);
}

}  // namespace stepleak::shim::cuda
