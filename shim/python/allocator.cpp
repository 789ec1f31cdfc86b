#include "python/allocator.hpp"

#include <array>
#include <cstddef>
#include <utility>

#include "base/guards.hpp"
#include "base/options.hpp"
#include "base/symbols.hpp"
#include "ledger/host.hpp"
#include "policy/boundaries.hpp"
#include "python/frames.hpp"
#include "python/pools.hpp"

namespace stepleak::shim {
namespace {

// Larger requests go on to malloc. Python's debug hooks add a few words to each.
constexpr std::size_t largest_pooled_size = 512;
constexpr std::size_t surely_pooled_size = largest_pooled_size - 32;

struct Allocator {
    void* context;
    void* (*allocate)(void* context, std::size_t size);
    void* (*allocate_zeroed)(void* context, std::size_t count, std::size_t size);
    void* (*reallocate)(void* context, void* block, std::size_t size);
    void (*release)(void* context, void* block);
};

// The values of PyMemAllocatorDomain. The raw domain, 0, is malloc itself.
enum PythonDomain : std::uint8_t { memory_domain = 1, object_domain = 2 };

using AccessAllocator = void (*)(int domain, Allocator*);
constinit AccessAllocator get_allocator = nullptr;
constinit AccessAllocator set_allocator = nullptr;
constinit const void* code_type = nullptr;
constinit std::array<Allocator, 3> originals{};

// A training loop is short of instruction cache, so these paths are laid out straight for the main thread.
[[gnu::always_inline]] inline bool stays_untraced(const void* frame, std::size_t size, std::uintptr_t state) {
    ThreadRecord* record = this_thread.record;
    if (record == nullptr || record->allocations.add(1) % allocations_per_poll == 0 ||
        size > largest_pooled_size) [[unlikely]] {
        return false;
    }
    return !callers.is_traced(caller_of(frame, size, python_position_hint(state)));
}

bool lies_in_pool(void* block) {
    const Locked locked;
    return locked && is_in_python_arena(locked, address_of(block));
}

void trace_if_pooled(void* block, std::size_t size, bool was_moved, const void* frame) {
    const Inside inside;
    if (!inside || block == nullptr) return;
    poll_clock_now_and_then(inside);
    if (size == 0 || size > largest_pooled_size || !has_python_arenas()) return;
    const CallerId caller =
        options().exact ? CallerId{} : caller_of(frame, size, python_position_hint(own_python_state()));
    if (!callers.is_traced(caller)) return;
    if ((was_moved || size > surely_pooled_size) && !lies_in_pool(block)) return;
    trace_host_block(inside,
                     {address_of(block), size, pool_block_size(size), built_in_pool("python"), caller, true},
                     frame);
}

// Whatever `call` takes from malloc is booked to Python's pool there.
template <typename Call>
[[gnu::noinline]] void* allocate_traced(std::size_t size, bool is_move, const void* frame, Call call) {
    const bool was_in_allocator = std::exchange(this_thread.in_python_allocator, true);
    void* block = call();
    this_thread.in_python_allocator = was_in_allocator;
    trace_if_pooled(block, size, is_move, frame);
    return block;
}

[[gnu::noinline]] std::optional<Block> untrace(void* block) {
    const Locked locked;
    return locked ? untrace_host_block(locked, address_of(block), 0, true) : std::nullopt;
}

template <PythonDomain domain>
[[gnu::noinline]] void* allocate_slowly(void* context, std::size_t size) {
    return after_call(allocate_traced(size, false, __builtin_frame_address(0),
                                      [=] { return originals[domain].allocate(context, size); }));
}

// Both ways out are jumps, so it needs no frame, and allocate_slowly has its own where this one's would be.
template <PythonDomain domain>
[[gnu::always_inline]] inline void* allocate_in(std::uintptr_t state, void* context, std::size_t size) {
    const void* frame = static_cast<const char*>(__builtin_dwarf_cfa()) - 16;
    if (stays_untraced(frame, size, state)) [[likely]]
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
    const void* frame = __builtin_frame_address(0);
    const auto call = [=] { return originals[domain].allocate_zeroed(context, count, size); };
    if (stays_untraced(frame, count * size, own_python_state())) [[likely]]
        return call();
    return after_call(allocate_traced(count * size, false, frame, call));
}

template <PythonDomain domain>
void* reallocate(void* context, void* old, std::size_t size) {
    const void* frame = __builtin_frame_address(0);
    const auto call = [=] { return originals[domain].reallocate(context, old, size); };
    const bool may_be_traced = old != nullptr && host_blocks.may_have(address_of(old));
    if (stays_untraced(frame, size, own_python_state()) && !may_be_traced) [[likely]]
        return call();
    const std::optional<Block> before = may_be_traced ? untrace(old) : std::nullopt;
    void* block = after_call(allocate_traced(size, old != nullptr, frame, call));
    if (block == nullptr && before) {
        if (const Locked locked; locked) {
            retrace_host_block(locked, address_of(old), pool_block_size(before->size), *before);
        }
    }
    return block;
}

// A dead object still names its type. The smallest blocks of some allocators have no room for one.
bool was_code_object(std::uintptr_t block) {
    const std::uintptr_t type_field = block + object_type_offset;
    return type_field % page_size != 0 && load<const void*>(type_field) == code_type;
}

template <PythonDomain domain>
[[gnu::noinline]] void release_slowly(void* context, void* block) {
    const std::uintptr_t address = address_of(block);
    if (block != nullptr) {
        if (domain == object_domain && was_code_object(address)) note_death_of_code(address);
        if (host_blocks.may_have(address)) untrace(block);
    }
    originals[domain].release(context, block);
}

template <PythonDomain domain>
[[gnu::hot, gnu::aligned(64)]] void release(void* context, void* block) {
    const std::uintptr_t address = address_of(block);
    if constexpr (domain == object_domain) {
        if (block == nullptr || address % 16 != 0 ||
            load<const void*>(address + object_type_offset) == code_type) [[unlikely]] {
            return release_slowly<domain>(context, block);
        }
    }
    if (host_blocks.may_have(address)) [[unlikely]]
        return release_slowly<domain>(context, block);
    originals[domain].release(context, block);
}

// The wrapper shares the original's context, so a thread that sees half of the change is still right.
template <PythonDomain domain>
void wrap() {
    get_allocator(domain, &originals[domain]);
    Allocator wrapper{originals[domain].context, allocate<domain>, allocate_zeroed<domain>,
                      reallocate<domain>, release<domain>};
    set_allocator(domain, &wrapper);
}

// Another wrapper may lie above ours. Then only a call can tell: ours alone passes it to `originals`.
template <PythonDomain domain>
bool is_wrapped() {
    Allocator current{};
    get_allocator(domain, &current);
    if (current.release == release<domain>) return true;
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

}  // namespace

void wrap_python_allocators() {
    get_allocator = reinterpret_cast<AccessAllocator>(find_global_symbol("PyMem_GetAllocator"));
    set_allocator = reinterpret_cast<AccessAllocator>(find_global_symbol("PyMem_SetAllocator"));
    code_type = find_global_symbol("PyCode_Type");
    if (get_allocator == nullptr || set_allocator == nullptr) return;
    wrap<memory_domain>();
    wrap<object_domain>();
}

void rewrap_python_allocators_if_dropped() {
    const Inside inside;
    if (!inside || originals[object_domain].release == nullptr) return;
    const bool memory_is_wrapped = is_wrapped<memory_domain>();
    const bool objects_are_wrapped = is_wrapped<object_domain>();
    if (memory_is_wrapped && objects_are_wrapped) return;
    if (const Locked locked; locked) untrace_all_pooled_blocks(locked);
    if (!memory_is_wrapped) wrap<memory_domain>();
    if (!objects_are_wrapped) wrap<object_domain>();
}

}  // namespace stepleak::shim
