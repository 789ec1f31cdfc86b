// The malloc family. Each call is forwarded as it came, so the allocator decides every corner case.
#include <cerrno>
#include <cstddef>
#include <utility>

#include "base/symbols.hpp"
#include "imports/imports.hpp"
#include "sources/heap.hpp"
#include "sources/sources.hpp"

using namespace stepleak::shim;

namespace {

constinit Next<void*(std::size_t)> next_malloc("malloc");
constinit Next<void(void*)> next_free("free");
constinit Next<void*(std::size_t, std::size_t)> next_calloc("calloc");
constinit Next<void*(void*, std::size_t)> next_realloc("realloc");
constinit Next<int(void**, std::size_t, std::size_t)> next_posix_memalign("posix_memalign");
constinit Next<void*(std::size_t, std::size_t)> next_aligned_alloc("aligned_alloc");
constinit Next<void*(std::size_t, std::size_t)> next_memalign("memalign");
constinit Next<void*(std::size_t)> next_valloc("valloc");
constinit Next<void*(std::size_t)> next_pvalloc("pvalloc");

template <typename Function, typename... Arguments>
[[gnu::always_inline]] inline void* forward(Next<Function>& next, Arguments... arguments) {
    Function* function = next.get();
    return function != nullptr ? function(arguments...) : nullptr;
}

[[gnu::always_inline]] inline void* reallocate(void* old, std::size_t size) {
    const auto old_size = static_cast<std::size_t>(old != nullptr ? rounded_size_of(old) : 0);
    const std::optional<Block> traced = note_release(old);
    void* block = forward(next_realloc, old, size);
    if (block == nullptr && old != nullptr && size != 0) [[unlikely]]
        undo_release(old, traced);
    const std::size_t kept = old != nullptr && old_size == 0 ? size : old_size;
    if (traced)
        return after_call(note_regrown_block(block, size, kept, __builtin_frame_address(0), traced->site));
    return note_allocation(block, size, kept);
}

void release_slowly(void* block) {
    if (block != this_thread.block_being_deleted) note_release(block);
    if (auto* function = next_free.get()) function(block);
}

}  // namespace

bool stepleak::shim::start_malloc_hooks() {
    look_up(next_malloc, next_free, next_calloc, next_realloc, next_posix_memalign, next_aligned_alloc,
            next_memalign, next_valloc, next_pvalloc);
    if (is_attached) return !is_defined_by_program("malloc");
    // An interposer ahead of the shim may well forward to it, so only a call can tell.
    const ThreadRecord* record = claim_thread_record();
    const auto global_malloc = reinterpret_cast<void* (*)(std::size_t)>(find_global_symbol("malloc"));
    const auto global_free = reinterpret_cast<void (*)(void*)>(find_global_symbol("free"));
    if (record == nullptr || global_malloc == nullptr || global_free == nullptr) return false;
    const std::int64_t before = record->allocations.get();
    global_free(global_malloc(1));
    return record->allocations.get() != before;
}

STEPLEAK_EXPORT [[gnu::hot, gnu::aligned(64)]] void* malloc(std::size_t size) noexcept {
    return note_allocation(forward(next_malloc, size), size);
}

STEPLEAK_EXPORT [[gnu::hot, gnu::aligned(64)]] void free(void* block) noexcept {
    auto* function = next_free.if_known();
    if (function == nullptr || !note_release_quickly(block)) [[unlikely]]
        function = release_slowly;
    function(block);
}

STEPLEAK_EXPORT void* calloc(std::size_t count, std::size_t size) noexcept {
    return note_allocation(forward(next_calloc, count, size), count * size, count * size);
}

STEPLEAK_EXPORT void* realloc(void* block, std::size_t size) noexcept { return reallocate(block, size); }

STEPLEAK_EXPORT void* reallocarray(void* block, std::size_t count, std::size_t size) noexcept {
    std::size_t bytes = 0;
    if (!__builtin_mul_overflow(count, size, &bytes)) return reallocate(block, bytes);
    errno = ENOMEM;
    return nullptr;
}

STEPLEAK_EXPORT int posix_memalign(void** block, std::size_t alignment, std::size_t size) noexcept {
    const bool is_tensor = std::exchange(this_thread.expects_tensor, false);
    auto* function = next_posix_memalign.get();
    const int error = function != nullptr ? function(block, alignment, size) : ENOMEM;
    if (error != 0 || *block == nullptr) return error;
    if (is_tensor) {
        after_call(note_tensor_allocation(*block, size, __builtin_frame_address(0)));
    } else {
        note_allocation(*block, size);
    }
    return 0;
}

STEPLEAK_EXPORT void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
    return note_allocation(forward(next_aligned_alloc, alignment, size), size);
}

STEPLEAK_EXPORT void* memalign(std::size_t alignment, std::size_t size) noexcept {
    return note_allocation(forward(next_memalign, alignment, size), size);
}

STEPLEAK_EXPORT void* valloc(std::size_t size) noexcept {
    return note_allocation(forward(next_valloc, size), size);
}

STEPLEAK_EXPORT void* pvalloc(std::size_t size) noexcept {
    return note_allocation(forward(next_pvalloc, size), size);
}
