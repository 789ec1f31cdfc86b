// Hooks on Python's small-object allocator, and the blocks that Python keeps for reuse.
#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "base/budget.hpp"
#include "base/containers.hpp"
#include "base/guards.hpp"
#include "base/options.hpp"
#include "cpython/spares.hpp"
#include "ledger/host.hpp"
#include "recorder/polling.hpp"
#include "recorder/recorder.hpp"
#include "recorder/sleep.hpp"
#include "sources/python_pools.hpp"
#include "sources/sources.hpp"
#include "stacks/python_stack.hpp"
#include "stacks/unwind_rule.hpp"

namespace stepleak::shim {
namespace {

constinit std::array<Allocator, 3> originals{};  // What the hooks pass their calls to,
constinit std::array<Allocator, 3> replaced{};   // and what the interpreter had before them.

// The hook that the interpreter has called.
struct Hook {
    const void* frame;
    std::uint64_t call;
};

[[gnu::always_inline]] inline Hook this_hook() { return {__builtin_frame_address(0), hash_of_own_call()}; }

// A training loop is short of instruction cache, so these paths are laid out straight for the main thread.
[[gnu::always_inline]] inline bool stays_untraced(std::size_t size, Address state) {
    ThreadRecord* record = this_thread.record;
    if (record == nullptr || record->allocations.add(1) % allocations_per_poll == 0 ||
        size > largest_pooled_size) [[unlikely]] {
        return false;
    }
    return !callers.traces_any() ||
           !callers.is_traced(caller_of(hash_of_own_call(), size, python_position_hint(state)));
}

void trace_if_pooled(void* block, std::size_t size, bool was_moved, Hook hook) {
    const Inside inside;
    if (!inside || block == nullptr) return;
    poll_clock_now_and_then(inside);
    if (size == 0 || size > largest_pooled_size || !has_python_pools()) return;
    const CallerId caller =
        options.exact ? CallerId{} : caller_of(hook.call, size, python_position_hint(own_python_state()));
    if (!callers.is_traced(caller)) return;
    if ((was_moved || size > surely_pooled_size) && !lies_in_python_pool(block)) return;
    trace_host_block(inside,
                     {address_of(block), size, pool_block_size(size), built_in_pool("python"), caller, true},
                     hook.frame);
}

// Whatever `call` takes from malloc is recorded in Python's pool there.
template <typename Call>
[[gnu::noinline]] void* allocate_traced(std::size_t size, bool is_move, Hook hook, Call call) {
    const bool was_in_allocator = std::exchange(this_thread.in_python_allocator, true);
    void* block = call();
    this_thread.in_python_allocator = was_in_allocator;
    trace_if_pooled(block, size, is_move, hook);
    return block;
}

[[gnu::noinline]] std::optional<Block> untrace(void* block) {
    const Locked locked;
    return locked ? untrace_host_block(locked, address_of(block), 0, true) : std::nullopt;
}

template <PythonDomain domain>
[[gnu::noinline]] void* allocate_slowly(void* context, std::size_t size) {
    return after_call(
        allocate_traced(size, false, this_hook(), [=] { return originals[domain].allocate(context, size); }));
}

// Both calls are tail calls, so it needs no frame, and allocate_slowly finds the same caller.
template <PythonDomain domain>
[[gnu::always_inline]] inline void* allocate_in(Address state, void* context, std::size_t size) {
    if (stays_untraced(size, state)) [[likely]]
        return originals[domain].allocate(context, size);
    return allocate_slowly<domain>(context, size);
}

template <PythonDomain domain>
[[gnu::noinline]] void* allocate_on_other_thread(void* context, std::size_t size) {
    return allocate_in<domain>(own_python_state(), context, size);
}

template <PythonDomain domain>
[[gnu::hot, gnu::aligned(64)]] void* allocate(void* context, std::size_t size) {
    if (this_thread.main_python_state == 0) [[unlikely]]
        return allocate_on_other_thread<domain>(context, size);
    return allocate_in<domain>(this_thread.main_python_state, context, size);
}

template <PythonDomain domain>
void* allocate_zeroed(void* context, std::size_t count, std::size_t size) {
    const auto call = [=] { return originals[domain].allocate_zeroed(context, count, size); };
    if (stays_untraced(count * size, own_python_state())) [[likely]]
        return call();
    return after_call(allocate_traced(count * size, false, this_hook(), call));
}

template <PythonDomain domain>
void* reallocate(void* context, void* old, std::size_t size) {
    const auto call = [=] { return originals[domain].reallocate(context, old, size); };
    const bool may_be_traced = old != nullptr && host_blocks.may_have(address_of(old));
    if (stays_untraced(size, own_python_state()) && !may_be_traced) [[likely]]
        return call();
    const std::optional<Block> before = may_be_traced ? untrace(old) : std::nullopt;
    void* block = after_call(allocate_traced(size, old != nullptr, this_hook(), call));
    if (block == nullptr && before) {
        if (const Locked locked; locked) {
            retrace_host_block(locked, address_of(old), pool_block_size(before->size), *before);
        }
    }
    return block;
}

template <PythonDomain domain>
[[gnu::noinline]] void release_slowly(void* context, void* block) {
    if (block != nullptr) untrace(block);
    originals[domain].release(context, block);
}

template <PythonDomain domain>
[[gnu::hot, gnu::aligned(64)]] void release(void* context, void* block) {
    if (host_blocks.may_have(address_of(block))) [[unlikely]]
        return release_slowly<domain>(context, block);
    originals[domain].release(context, block);
}

void watch_deaths_of_code() {
    using Deallocate = void (*)(Address code);
    static constinit Deallocate original = nullptr;
    if (original != nullptr) return;
    original = replace_slot<Deallocate>(py.code_type, offset::type_deallocate, [](Address code) {
        note_death_of_code(code);
        original(code);
    });
}

// The wrapper shares the original's context, so a thread that sees half of the change is still right.
template <PythonDomain domain>
void wrap() {
    py.PyMem_GetAllocator(domain, &replaced[domain]);
    originals[domain] = is_attached ? counting_allocator(domain, replaced[domain]) : replaced[domain];
    Allocator wrapper{originals[domain].context, allocate<domain>, allocate_zeroed<domain>,
                      reallocate<domain>, release<domain>};
    py.PyMem_SetAllocator(domain, &wrapper);
}

template <PythonDomain domain>
bool is_on_top() {
    Allocator current{};
    py.PyMem_GetAllocator(domain, &current);
    return current.release == release<domain>;
}

// Ours must stay below another wrapper.
template <PythonDomain domain>
void unwrap() {
    if (is_on_top<domain>()) py.PyMem_SetAllocator(domain, &replaced[domain]);
}

// Another wrapper may lie above ours. Then only a call can tell: ours alone passes it to `originals`.
template <PythonDomain domain>
bool is_wrapped() {
    Allocator current{};
    py.PyMem_GetAllocator(domain, &current);
    if (current.release == release<domain>) return true;
    if (originals[domain].release == nullptr) return false;
    static constinit std::atomic<bool> reached{false};
    static constinit decltype(Allocator::allocate) allocate_below = nullptr;
    reached = false;
    allocate_below = originals[domain].allocate;
    originals[domain].allocate = [](void* context, std::size_t size) {
        reached = true;
        return allocate_below(context, size);
    };
    current.release(current.context, current.allocate(current.context, 1));
    originals[domain].allocate = allocate_below;
    return reached;
}

// tracemalloc.stop() removes every wrapper that came after its start. This puts ours back.
void rewrap_if_dropped(const Inside& /*inside*/, bool /*forced*/) {
    if (hooks_are_out || !holds_gil() || originals[object_domain].release == nullptr) return;
    const bool memory_is_wrapped = is_wrapped<memory_domain>();
    const bool objects_are_wrapped = is_wrapped<object_domain>();
    if (memory_is_wrapped && objects_are_wrapped) return;
    if (const Locked locked; locked) untrace_pooled_blocks(locked, is_free_in_python_pool);
    if (!memory_is_wrapped) wrap<memory_domain>();
    if (!objects_are_wrapped) wrap<object_domain>();
}

// It may run inside the allocator, which it must not call. So a change by another tool waits for the above.
template <PythonDomain domain>
void wrap_if_unchanged() {
    Allocator current{};
    py.PyMem_GetAllocator(domain, &current);
    if (current.release == replaced[domain].release) wrap<domain>();
}

// Without the hooks, only its return address tells that malloc serves the interpreter.
void follow_sleep(const Inside& /*inside*/) {
    if (!holds_gil()) return;
    if (hooks_must_return()) {
        if (const Locked locked; locked) untrace_pooled_blocks(locked, is_free_in_python_pool);
        wrap_if_unchanged<memory_domain>();
        wrap_if_unchanged<object_domain>();
        hooks_are_out = false;
    } else if (hooks_may_go && has_python_pools() && interpreter_code.end != 0 &&
               is_on_top<memory_domain>() && is_on_top<object_domain>()) {
        hooks_are_out = true;
        unwrap_python_allocators();
    }
}

// A sampled block stands for several. As in the ledger, the others come off the untraced site.
void count_spare(const Locked& locked, const Spare& spare, Map<Counters>& by_site) {
    const auto add = [&](SiteId site, std::size_t size, std::int64_t blocks) {
        if (site == SiteId::none || blocks == 0) return;
        if (Counters* counters = by_site.find_or_add(static_cast<std::uint64_t>(site))) {
            counters->bytes += static_cast<std::int64_t>(size) * blocks;
            counters->blocks += blocks;
        }
    };
    const std::optional<LiveBlock> block = find_host_block(locked, spare.block);
    if (block) add(block->site, block->size, block->weight);
    add(sites(locked).untraced_site(built_in_pool("python")), spare.size,
        1 - (block ? std::int64_t{block->weight} : 0));
}

// Only where the job itself called, at numbers that grow by at most a quarter: 1 to 8, 10, 12, 14, 16, 20...
void write_spares(const Locked& locked, std::uint32_t sequence, Boundary boundary, std::uint64_t number) {
    const bool job_called = boundary == Boundary::step || boundary == Boundary::construction ||
                            boundary == Boundary::explicit_trial || boundary == Boundary::mark;
    Scoped<Vector<Spare>> spares;
    if (!job_called || !is_on_ladder(number, 4) || !holds_gil() || !list_python_spares(spares)) return;
    Scoped<Map<Counters>> by_site;
    for (const Spare& spare : spares) count_spare(locked, spare, by_site);
    Scoped<Payload> record;
    write_census(locked, format::Record::spares, record.number(sequence), by_site);
}

}  // namespace

void wrap_python_allocators() {
    watch_deaths_of_code();
    move_hooks = follow_sleep;
    if (!is_wrapped<memory_domain>()) wrap<memory_domain>();
    if (!is_wrapped<object_domain>()) wrap<object_domain>();
    if (has_python_pools() || !variable("PYTHONMALLOC").starts_with("mimalloc")) return;
    report_problem(
        format::Severity::blind,
        "Python's objects are not recorded, because they come from its own mimalloc; unset PYTHONMALLOC");
}

void unwrap_python_allocators() {
    unwrap<memory_domain>();
    unwrap<object_domain>();
}

constinit const Source python_source{.start = start_python_pools,
                                     .measure = rewrap_if_dropped,
                                     .settle = settle_python_pools,
                                     .describe = write_spares};

}  // namespace stepleak::shim
