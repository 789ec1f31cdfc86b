// The C library maps and unmaps stacks past the hooks. But a pthread_t is the address of the thread's control
// block, which lies in its stack's mapping and starts with a pointer to itself. So nothing has to run when a
// thread ends.
#include "hooks/thread_stacks.hpp"

#include "base/failure.hpp"
#include "base/map.hpp"
#include "base/system.hpp"
#include "base/vector.hpp"
#include "policy/budget.hpp"

namespace stepleak::shim {
namespace {

constinit Map<SiteId> sites_by_thread;
constinit bool has_new_thread = false;
constinit TimeBudget budget{100 * millisecond, 200};

bool has_stack(std::uintptr_t thread) {
    std::uintptr_t self = 0;
    return copy_checked(&self, thread, sizeof self) && self == thread;
}

void remove_stack(const Locked& locked, std::uintptr_t thread) {
    if (SiteId site{}; sites_by_thread.take(thread, site)) charge(locked, site, -format::thread_bytes, -1);
}

bool has_own_stack(const pthread_attr_t* attributes) {
    void* lowest = nullptr;
    std::size_t size = 0;
    return attributes != nullptr && pthread_attr_getstack(attributes, &lowest, &size) == 0 &&
           lowest != nullptr && address_of(lowest) + size != 0;
}

}  // namespace

SiteId site_for_new_stack(const pthread_attr_t* attributes) {
    const Inside inside;
    return inside && !has_own_stack(attributes) ? current_site(inside, Pool(built_in_pool("mmap")))
                                                : SiteId::none;
}

void add_thread_stack(SiteId site, const pthread_t* thread) {
    // The new thread may already have freed the variable that names it.
    std::uintptr_t address = 0;
    if (site == SiteId::none || !copy_checked(&address, address_of(thread), sizeof address) || address == 0)
        return;
    const Inside inside;
    const Locked locked;
    if (!locked) return;
    remove_stack(locked, address);
    if (!sites_by_thread.set(address, site)) stop_for_lack_of_memory();
    charge(locked, site, format::thread_bytes, 1);
    has_new_thread = true;
}

void settle_thread_stacks(const Locked& locked, format::Boundary boundary) {
    if ((boundary == format::Boundary::time || boundary == format::Boundary::step) && !has_new_thread) return;
    budget.run_if(false, [&locked] {
        has_new_thread = false;
        Scoped<Vector<std::uintptr_t>> gone;
        sites_by_thread.for_each([&gone](std::uintptr_t thread, SiteId /*site*/) {
            if (!has_stack(thread) && !gone.push_back(thread)) stop_for_lack_of_memory();
        });
        for (const std::uintptr_t thread : gone) remove_stack(locked, thread);
    });
}

void reset_thread_stacks() { sites_by_thread.release(); }

}  // namespace stepleak::shim
