// Counts each thread, and its memory in the mmap pool, at the site that started it, for as long as the C
// library keeps its stack: until it is joined or ends detached, and then while the stack waits to be used
// again.
//
// The C library maps and unmaps stacks past the hooks. But a pthread_t is the address of the thread's control
// block, which lies in its stack's mapping and starts with a pointer to itself. So nothing has to run when a
// thread ends.
#include <pthread.h>

#include <array>
#include <atomic>
#include <cerrno>

#include "base/budget.hpp"
#include "base/containers.hpp"
#include "base/guards.hpp"
#include "base/symbols.hpp"
#include "base/system.hpp"
#include "ledger/ledger.hpp"
#include "recorder/recorder.hpp"
#include "sources/sources.hpp"
#include "stacks/capture.hpp"

namespace stepleak::shim {
namespace {

constinit Map<SiteId> sites_by_thread;
constinit bool has_new_thread = false;
constinit TimeBudget budget{100 * millisecond, 200};

bool has_stack(Address thread) {
    Address self = 0;
    return copy_checked(&self, thread, sizeof self) && self == thread;
}

void charge_thread(const Locked& locked, SiteId site, std::int64_t sign) {
    charge(locked, site, sign * format::thread_bytes, sign);
    const Pool threads(built_in_pool("thread"), format::ResourceKind::threads);
    charge(locked, sites(locked).site_of(sites(locked)[site].stack, threads), 0, sign);
}

void remove_stack(const Locked& locked, Address thread) {
    if (SiteId site{}; sites_by_thread.take(thread, site)) charge_thread(locked, site, -1);
}

bool has_own_stack(const pthread_attr_t* attributes) {
    void* lowest = nullptr;
    std::size_t size = 0;
    return attributes != nullptr && pthread_attr_getstack(attributes, &lowest, &size) == 0 &&
           lowest != nullptr && address_of(lowest) + size != 0;
}

// `none` if the job brings a stack of its own, which is counted already.
SiteId site_for_new_stack(const pthread_attr_t* attributes) {
    const Inside inside;
    return inside && !has_own_stack(attributes) ? current_site(inside, Pool(built_in_pool("mmap")))
                                                : SiteId::none;
}

void add_thread_stack(SiteId site, const pthread_t* thread) {
    // The new thread may already have freed the variable that names it.
    Address address = 0;
    if (site == SiteId::none || !copy_checked(&address, address_of(thread), sizeof address) || address == 0)
        return;
    const Inside inside;
    const Locked locked;
    if (!locked) return;
    remove_stack(locked, address);
    if (!sites_by_thread.set(address, site)) stop_for_lack_of_memory();
    charge_thread(locked, site, 1);
    has_new_thread = true;
}

// Takes off the stacks that are gone. At a step or a tick, it looks only if a thread has started since.
void settle_thread_stacks(const Locked& locked, Boundary boundary) {
    if ((boundary == Boundary::time || boundary == Boundary::step) && !has_new_thread) return;
    budget.run_if(false, [&locked] {
        has_new_thread = false;
        Scoped<Vector<Address>> gone;
        sites_by_thread.for_each([&gone](Address thread, SiteId /*site*/) {
            if (!has_stack(thread) && !gone.push_back(thread)) stop_for_lack_of_memory();
        });
        for (const Address thread : gone) remove_stack(locked, thread);
    });
}

using ThreadBody = void* (*)(void*);

constinit Next<int(pthread_t*, const pthread_attr_t*, ThreadBody, void*)> next_pthread_create(
    "pthread_create");

// Carries a new thread's origin to it. With none free, the thread starts without one.
struct Launch {
    std::atomic<bool> taken;
    ThreadOrigin origin;
    ThreadBody body;
    void* argument;
};

constinit std::array<Launch, 256> launches{};

Launch* prepare_launch(ThreadBody body, void* argument) {
    const Inside inside;
    const ThreadOrigin origin = inside ? origin_of_new_thread(inside) : ThreadOrigin{};
    if (origin.stack == StackId::none && !origin.runs_backward) return nullptr;
    for (Launch& launch : launches) {
        if (launch.taken.exchange(true)) continue;
        launch.origin = origin;
        launch.body = body;
        launch.argument = argument;
        return &launch;
    }
    return nullptr;
}

void* start_thread(void* context) {
    auto& launch = *static_cast<Launch*>(context);
    this_thread.origin = launch.origin.stack;
    this_thread.runs_backward = launch.origin.runs_backward;
    const ThreadBody body = launch.body;
    void* argument = launch.argument;
    launch.taken = false;
    return body(argument);
}

}  // namespace

void start_thread_hooks() { look_up(next_pthread_create); }

constinit const Source thread_source{.start = [] { sites_by_thread.release(); },
                                     .settle = settle_thread_stacks};

STEPLEAK_EXPORT int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, ThreadBody body,
                                   void* argument) noexcept {
    auto* next = next_pthread_create.get();
    if (next == nullptr) return EAGAIN;
    Launch* launch = prepare_launch(body, argument);
    const SiteId site = site_for_new_stack(attributes);
    const int error = launch != nullptr ? next(thread, attributes, start_thread, launch)
                                        : next(thread, attributes, body, argument);
    if (error == 0) add_thread_stack(site, thread);
    if (error != 0 && launch != nullptr) launch->taken = false;
    return error;
}

}  // namespace stepleak::shim
