#include "sources/cuda/driver_memory.hpp"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "base/budget.hpp"
#include "base/containers.hpp"
#include "sources/cuda/hooks.hpp"
#include "sources/cuda/memory.hpp"

namespace stepleak::shim::cuda {
namespace {

// One block of the pool `cuda_driver`. What lazy loading adds later goes to the same block, so a site's
// blocks count modules and graphs, and not the kernels that have been used.
struct Share {
    const void* holder;
    CUcontext context;
    int device;
    SiteId site;
    std::int64_t bytes;
};

// A module that a library has made in one context. It ends with the library.
struct LibraryModule {
    CUmodule module;
    const void* library;
};

// On most machines the driver's figure takes microseconds, and on some milliseconds.
constexpr TimeBudget fresh_budget{200 * millisecond, 500};
// A longer wait was for another process's turn in the driver, and one such must not end all measuring.
constexpr Nanoseconds most_spent_at_once = 2 * millisecond;
// A leak is followed to its end whatever the budget says, or it would seem to level off. The device's size
// bounds what that costs.
constexpr int calls_after_new_high = 16;

// All are guarded by the lock.
constinit Vector<Share> shares;
constinit Vector<LibraryModule> library_modules;
constinit Map<bool> looked_up;  // Only the first look-up of a name can load it, and the rest must be cheap.
constinit Map<bool> launched;
constinit Map<std::int64_t> last_rise_by_site;
constinit TimeBudget budget = fresh_budget;
constinit int calls_beyond_budget = 0;
constinit std::int64_t total_bytes = 0;
constinit std::int64_t most_bytes = 0;

Address key_of(const void* handle) { return reinterpret_cast<Address>(handle); }

bool is_new(Map<bool>& seen, std::uint64_t key) {
    const Locked locked;
    return locked && key != 0 && seen.find(key) == nullptr && seen.set(key, true);
}

void count(const Locked& locked, const Share& share, Counters change) {
    charge(locked, share.site, change.bytes, change.blocks);
    totals_of(locked, share.device).add_live(change.bytes);
    total_bytes += change.bytes;
}

template <typename Predicate>
void release_shares(const Locked& locked, Predicate has_ended) {
    for (const Share& share : shares) {
        if (has_ended(share)) count(locked, share, {-share.bytes, -1});
    }
    shares.erase_if(has_ended);
}

void add_share(const Locked& locked, Share added) {
    const LibraryModule* part = std::ranges::find(library_modules, added.holder, &LibraryModule::module);
    if (part != library_modules.end()) added.holder = part->library;
    Share* share = std::ranges::find_if(shares, [&](const Share& other) {
        return other.holder == added.holder && other.context == added.context;
    });
    if (share != shares.end()) {
        share->bytes += added.bytes;
        count(locked, *share, {added.bytes, 0});
    } else if (shares.push_back(added)) {
        count(locked, added, {added.bytes, 1});
    } else {
        stop_for_lack_of_memory();
    }
}

// What is in use on the current device, by any process, beyond what the shim tracks. There is no answer while
// another thread is in a hooked call, since the driver may have done what the shim has yet to hear of.
std::optional<std::int64_t> untracked_bytes(const Inside& inside, int device) {
    const std::uint64_t begun = driver_calls.begun;
    if (begun - driver_calls.ended != 1) return std::nullopt;
    const std::optional<std::int64_t> tracked = tracked_bytes(inside, device);
    const DeviceRoom room = room_on_current_device();
    if (!tracked || room.total_bytes == 0 || driver_calls.begun != begun) return std::nullopt;
    return static_cast<std::int64_t>(room.total_bytes - room.free_bytes) - *tracked;
}

void spend_since(Nanoseconds start) {
    const Locked locked;
    if (!locked) return;
    if (total_bytes > most_bytes) calls_beyond_budget = calls_after_new_high;
    most_bytes = std::max(most_bytes, total_bytes);
    if (calls_beyond_budget == 0) budget.spend(start, std::min(monotonic_time(), start + most_spent_at_once));
}

bool may_measure(int device) {
    const Locked locked;
    if (!locked) return false;
    totals_of(locked, device);  // So that NVML is read before the call.
    if (calls_beyond_budget == 0) return budget.allows(monotonic_time());
    --calls_beyond_budget;
    return true;
}

void begin_measurement(const Call& call) {
    CUcontext context = current_context();
    if (context == nullptr) return;
    const int device = current_device();
    if (!may_measure(device)) return;
    poll_device_gauges(call.inside);
    const Nanoseconds start = monotonic_time();
    if (const auto untracked = untracked_bytes(call.inside, device))
        call.measurement = {context, device, *untracked};
    spend_since(start);
}

// Another process may have taken the memory meanwhile. NVML's figure for this one settles that. Without it a
// rise is believed when the site repeats it, as a leak does and chance does not.
void charge_rise(const Inside& inside, const void* holder, const Measurement& before, std::int64_t rise) {
    const std::optional<std::int64_t> own = unexplained_since_reading(inside, before.device);
    if (holder == nullptr || (own && *own <= 0)) return;
    const SiteId site = current_site(inside, Pool(built_in_pool("cuda_driver"), before.device));
    const Locked locked;
    if (!locked || site == SiteId::none) return;
    if (!own) {
        std::int64_t* last = last_rise_by_site.find_or_add(static_cast<std::uint64_t>(site));
        if (last == nullptr || std::exchange(*last, rise) != rise) return;
    }
    add_share(locked, {holder, before.context, before.device, site, std::min(rise, own.value_or(rise))});
}

// `holder()` is asked only if the call took memory.
template <typename Holder>
void end_measurement(const Call& call, Holder holder) {
    const Measurement& before = call.measurement;
    if (before.context == nullptr || !call.succeeded()) return;
    const Nanoseconds start = monotonic_time();
    const auto untracked = untracked_bytes(call.inside, before.device);
    if (untracked && *untracked > before.untracked)
        charge_rise(call.inside, holder(), before, *untracked - before.untracked);
    spend_since(start);
}

// With lazy loading, a module's code and data reach the device when they are first asked for.
template <typename Holder>
void measure_look_up(const Call& call, const void* handle, const char* name, Holder holder) {
    if (!call.is_before()) return end_measurement(call, holder);
    const std::uint64_t place = mix(key_of(handle), key_of(current_context()));
    if (is_new(looked_up, mix(place, hash_text(name == nullptr ? "" : name)))) begin_measurement(call);
}

void measure_look_up(const Call& call, const void* holder, const char* name) {
    measure_look_up(call, holder, name, [&] { return holder; });
}

void unload(const void* holder) {
    const Locked locked;
    if (!locked) return;
    release_driver_memory(locked, holder);
    library_modules.erase_if([&](const LibraryModule& part) { return part.library == holder; });
    looked_up.release();  // Its handles, and those of its kernels, may be given out again.
}

}  // namespace

void measure_creation(const Call& call, const void* made) {
    if (call.is_before()) return begin_measurement(call);
    end_measurement(call, [&] {
        const void* holder = nullptr;
        std::memcpy(static_cast<void*>(&holder), made, sizeof holder);
        return holder;
    });
}

void measure_first_launch(const Call& call, CUgraphExec executable) {
    if (!call.is_before()) return end_measurement(call, [&] { return executable; });
    if (is_new(launched, key_of(executable))) begin_measurement(call);
}

void on_module_load(const Call& call, CUmodule* module, const char*) { measure_creation(call, module); }

void on_module_load_data(const Call& call, CUmodule* module, const void*) { measure_creation(call, module); }

void on_module_load_data_ex(const Call& call, CUmodule* module, const void*, unsigned, CUjit_option*,
                            void**) {
    measure_creation(call, module);
}

void on_module_get_function(const Call& call, CUfunction*, CUmodule module, const char* name) {
    measure_look_up(call, module, name);
}

void on_module_get_global(const Call& call, CUdeviceptr*, std::size_t*, CUmodule module, const char* name) {
    measure_look_up(call, module, name);
}

void on_function_load(const Call& call, CUfunction function) {
    measure_look_up(call, function, nullptr, [&] { return module_of_function(function); });
}

void on_module_unload(const Call&, CUmodule module) { unload(module); }

void on_library_load_data(const Call& call, CUlibrary* library, const void*, CUjit_option*, void**, unsigned,
                          CUlibraryOption*, void**, unsigned) {
    measure_creation(call, library);
}

void on_library_load_file(const Call& call, CUlibrary* library, const char*, CUjit_option*, void**, unsigned,
                          CUlibraryOption*, void**, unsigned) {
    measure_creation(call, library);
}

void on_library_get_module(const Call& call, CUmodule* module, CUlibrary library) {
    measure_look_up(call, library, nullptr);
    if (!call.succeeded()) return;
    const Locked locked;
    if (!locked || std::ranges::count(library_modules, *module, &LibraryModule::module) > 0) return;
    if (!library_modules.push_back({*module, library})) stop_for_lack_of_memory();
}

void on_library_get_global(const Call& call, CUdeviceptr*, std::size_t*, CUlibrary library,
                           const char* name) {
    measure_look_up(call, library, name);
}

void on_kernel_get_function(const Call& call, CUfunction*, CUkernel kernel) {
    measure_look_up(call, kernel, nullptr, [&] { return library_of_kernel(kernel); });
}

void on_library_unload(const Call&, CUlibrary library) { unload(library); }

void release_driver_memory(const Locked& locked, const void* holder) {
    if (holder == nullptr) return;
    release_shares(locked, [&](const Share& share) { return share.holder == holder; });
    launched.erase(key_of(holder));
}

void release_driver_memory_of(const Locked& locked, CUcontext context) {
    release_shares(locked, [&](const Share& share) { return share.context == context; });
    looked_up.release();
}

void forget_driver_memory() {
    shares.release();
    library_modules.release();
    looked_up.release();
    launched.release();
    last_rise_by_site.release();
    budget = fresh_budget;
    calls_beyond_budget = 0;
    total_bytes = most_bytes = 0;
}

}  // namespace stepleak::shim::cuda
