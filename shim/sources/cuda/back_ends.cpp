// Brings each hooked call to its handler once. With the `hooks` back end the wrappers do that. With `cupti`,
// CUPTI's callbacks do, and the wrappers only check that a callback came.
#include <array>
#include <atomic>
#include <cstdlib>

#include "base/options.hpp"
#include "dump/dump.hpp"
#include "recorder/polling.hpp"
#include "recorder/recorder.hpp"
#include "sources/cuda/driver.hpp"
#include "sources/cuda/hooks.hpp"
#include "sources/cuda/memory.hpp"

// After driver.hpp, which decides how cuda.h is read.
#include <cupti_callbacks.h>

namespace stepleak::shim::cuda {
namespace {

enum class BackEnd : std::uint8_t { undecided, hooks, cupti };

constinit std::atomic<BackEnd> back_end = BackEnd::undecided;

void on_callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* information) {
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API) return;
    const auto& data = *static_cast<const CUpti_CallbackData*>(information);
    for (const Hook& hook : hooks()) {
        if (hook.callback != id) continue;
        if (data.callbackSite == CUPTI_API_ENTER) {
            HookedCall::enter_callback(hook, data.functionParams);
        } else {
            HookedCall::leave_callback(hook, data.functionParams,
                                       *static_cast<CUresult*>(data.functionReturnValue));
        }
        return;
    }
}

// A second copy beside the job's would clash with it.
void* open_cupti() {
    constexpr std::array names = {"libcupti.so.13", "libcupti.so.12", "libcupti.so",
                                  "/usr/local/cuda/lib64/libcupti.so",
                                  "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so"};
    for (const char* name : names) {
        if (void* loaded = open_library(name, RTLD_LAZY | RTLD_NOLOAD)) return loaded;
    }
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    if (const char* chosen = std::getenv("STEPLEAK_CUPTI_LIBRARY")) return open_library(chosen, RTLD_LAZY);
    for (const char* name : names) {
        if (void* library = open_library(name, RTLD_LAZY)) return library;
    }
    return nullptr;
}

// Gives the reason if it fails.
std::string_view subscribe() {
    Import<decltype(::cuptiSubscribe)> subscribe_to_cupti;
    Import<decltype(::cuptiEnableCallback)> enable;
    void* library = open_cupti();
    if (library == nullptr || !subscribe_to_cupti.find(library, "cuptiSubscribe") ||
        !enable.find(library, "cuptiEnableCallback")) {
        return "CUPTI was not found, so the hooks track CUDA; set STEPLEAK_CUPTI_LIBRARY to the path of "
               "libcupti.so";
    }
    CUpti_SubscriberHandle subscriber = nullptr;
    const CUptiResult result = subscribe_to_cupti.get()(&subscriber, on_callback, nullptr);
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
        return "CUPTI has another subscriber, such as a profiler or a debugger, so the hooks track CUDA";
    }
    if (result != CUPTI_SUCCESS) {
        return "CUPTI does not work with this driver, so the hooks track CUDA; set STEPLEAK_CUPTI_LIBRARY "
               "to a libcupti.so that is no newer than the driver";
    }
    // An older CUPTI refuses the ids that it does not know. A call of such a function ends in
    // abandon_cupti().
    for (const Hook& hook : hooks()) {
        if (hook.is_driver() && hook.timing != Timing::lookup) {
            enable(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, hook.callback);
        }
    }
    return {};
}

void announce(BackEnd chosen, std::string_view why_not_cupti) {
    const Locked locked;
    if (!locked) return;
    write_property(locked, "cuda_backend", chosen == BackEnd::cupti ? "cupti" : "hooks");
    if (!why_not_cupti.empty()) write_problem(locked, format::Severity::note, why_not_cupti);
}

// Decides at the job's first call, by which time its own copy of CUPTI is loaded if it has one.
BackEnd choose_back_end(const Inside&) {
    BackEnd known = back_end.load(std::memory_order_acquire);
    // Other threads use the hooks while this one subscribes.
    if (known != BackEnd::undecided || !back_end.compare_exchange_strong(known, BackEnd::hooks)) return known;
    const std::string_view failure = options.cupti ? subscribe() : std::string_view{};
    const BackEnd chosen = options.cupti && failure.empty() ? BackEnd::cupti : BackEnd::hooks;
    back_end.store(chosen, std::memory_order_release);
    announce(chosen, failure);
    return chosen;
}

// Goes back to the hooks, after a call for which no callback came.
void abandon_cupti() {
    if (back_end.exchange(BackEnd::hooks) != BackEnd::cupti) return;
    announce(
        BackEnd::hooks,
        "CUPTI stopped reporting calls, as it does once a profiler finalizes it, so the hooks took over");
}

struct ThreadCalls {
    bool in_wrapper = false;
    bool wrapper_accounts = false;
    bool saw_callback = false;
    int callback_depth = 0;
    HookedCall callback;
};

constinit thread_local ThreadCalls thread_state;

}  // namespace

void forget_back_end() {
    back_end = BackEnd::undecided;
    driver_calls.begun = driver_calls.ended = 0;
}

void HookedCall::before(const Hook& hook, const void* arguments) {
    released_ = {};
    measurement_ = {};
    const Inside inside;
    has_begun_ = inside && hook.is_driver();
    if (!inside) return;
    // Not after the call, when a new segment of PyTorch's still waits for its first tensor.
    poll_clock(inside);
    if (has_begun_) ++driver_calls.begun;
    if (hook.timing != Timing::after)
        hook.handle({inside, Call::pending, hook.is_per_thread(), nullptr, released_, measurement_},
                    arguments);
}

void HookedCall::after(const Hook& hook, const void* arguments, int result) {
    const Inside inside;
    if (!inside) return;
    if (hook.timing != Timing::before) {
        hook.handle({inside, result, hook.is_per_thread(), nullptr, released_, measurement_}, arguments);
    } else if (result != 0) {
        restore_allocation(released_);
    }
    if (has_begun_) ++driver_calls.ended;
    poll_device_gauges(inside);
}

void HookedCall::enter_wrapper(const Hook& hook, const void* arguments) {
    if (hook.timing == Timing::lookup) return;
    role_ = Role::account;
    if (hook.is_driver()) {
        if (const Inside inside; inside && !thread_state.in_wrapper) {
            connect_to_driver(inside);
            if (choose_back_end(inside) == BackEnd::cupti) role_ = Role::expect_callback;
        } else {
            role_ = Role::none;
            return;
        }
        thread_state.in_wrapper = true;
        thread_state.wrapper_accounts = role_ == Role::account;
        thread_state.saw_callback = false;
    }
    if (role_ == Role::account) before(hook, arguments);
}

void HookedCall::leave_wrapper(const Hook& hook, const void* arguments, void* function, int result) {
    if (hook.timing == Timing::lookup) {
        const Inside inside;
        hook.handle({inside, result, false, function, released_, measurement_}, arguments);
        return;
    }
    if (role_ == Role::none) return;
    if (role_ == Role::expect_callback && result == 0 && !thread_state.saw_callback) {
        abandon_cupti();
        before(hook, arguments);
        role_ = Role::account;
    }
    if (role_ == Role::account) after(hook, arguments, result);
    if (hook.is_driver()) thread_state.in_wrapper = thread_state.wrapper_accounts = false;
}

void HookedCall::enter_callback(const Hook& hook, const void* arguments) {
    if (thread_state.wrapper_accounts || ++thread_state.callback_depth > 1) return;
    thread_state.saw_callback = true;
    thread_state.callback.before(hook, arguments);
}

void HookedCall::leave_callback(const Hook& hook, const void* arguments, int result) {
    if (thread_state.wrapper_accounts || thread_state.callback_depth == 0) return;
    if (--thread_state.callback_depth == 0) thread_state.callback.after(hook, arguments, result);
}

}  // namespace stepleak::shim::cuda
