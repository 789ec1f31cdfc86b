#include "hooks/cuda/cupti.hpp"

#include "hooks/cuda/driver.hpp"
// After driver.hpp, which decides how cuda.h is read.
#include <cupti_callbacks.h>

#include <array>
#include <atomic>
#include <cstdlib>

#include "base/options.hpp"
#include "dump/dump.hpp"
#include "hooks/cuda/hooks.hpp"
#include "hooks/cuda/library.hpp"

namespace stepleak::shim::cuda {
namespace {

constinit std::atomic<BackEnd> back_end = BackEnd::undecided;

void on_callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* information) {
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API) return;
    const auto& data = *static_cast<const CUpti_CallbackData*>(information);
    for (const Hook& hook : hooks()) {
        if (hook.callback != id) continue;
        if (data.callbackSite == CUPTI_API_ENTER) {
            Crossing::enter_callback(hook, data.functionParams);
        } else {
            Crossing::leave_callback(hook, data.functionParams,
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
        if (void* loaded = open_library(name, RTLD_NOLOAD)) return loaded;
    }
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    if (const char* chosen = std::getenv("STEPLEAK_CUPTI_LIBRARY")) return open_library(chosen);
    for (const char* name : names) {
        if (void* library = open_library(name)) return library;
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

}  // namespace

BackEnd choose_back_end(const Inside&) {
    BackEnd known = back_end.load(std::memory_order_acquire);
    // Other threads use the hooks while this one subscribes.
    if (known != BackEnd::undecided || !back_end.compare_exchange_strong(known, BackEnd::hooks)) return known;
    const std::string_view failure = options().cupti ? subscribe() : std::string_view{};
    const BackEnd chosen = options().cupti && failure.empty() ? BackEnd::cupti : BackEnd::hooks;
    back_end.store(chosen, std::memory_order_release);
    announce(chosen, failure);
    return chosen;
}

void abandon_cupti() {
    if (back_end.exchange(BackEnd::hooks) != BackEnd::cupti) return;
    announce(
        BackEnd::hooks,
        "CUPTI stopped reporting calls, as it does once a profiler finalizes it, so the hooks took over");
}

void forget_back_end() { back_end = BackEnd::undecided; }

}  // namespace stepleak::shim::cuda
