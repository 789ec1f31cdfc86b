// Leaves a known number of bytes and blocks live at each of its functions named keep_*, by every way to
// allocate, on four threads that also free each other's blocks. The mark "before" precedes that, "kept"
// follows it and "freed" follows the release of everything.
#include <alloca.h>
#include <malloc.h>
#include <stepleak/stepleak.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <barrier>
#include <cstdlib>
#include <cstring>
#include <new>
#include <thread>

#define SITE extern "C" [[gnu::noinline]]

namespace {

constexpr int thread_count = 4;
constexpr int blocks_each = 500;
const std::size_t page = getpagesize();

struct alignas(64) Aligned {
    std::array<char, 192> bytes;
};

// Keeps a call from becoming a jump, which would leave its frame out of the stack.
template <typename T>
[[gnu::always_inline]] inline T* kept(T* pointer) {
    __asm__ volatile("" : "+r"(pointer) : : "memory");
    return pointer;
}

}  // namespace

SITE void* keep_malloc() { return kept(std::malloc(101)); }
SITE void* keep_calloc() { return kept(std::calloc(3, 34)); }
SITE void* keep_realloc() { return kept(std::realloc(kept(std::malloc(7)), 103)); }
SITE void* keep_reallocarray() { return kept(reallocarray(nullptr, 8, 13)); }
SITE void* keep_aligned_alloc() { return kept(std::aligned_alloc(64, 128)); }
SITE void* keep_memalign() { return kept(memalign(32, 106)); }
SITE void* keep_strdup() { return kept(strdup(kept("eleven char"))); }
SITE void* keep_large() { return kept(std::malloc(200'000)); }
SITE void* keep_new() { return kept(new std::array<char, 108>); }
SITE void* keep_new_array() { return kept(new (std::nothrow) char[109]); }
SITE void* keep_aligned_new() { return kept(new Aligned); }

SITE void* keep_posix_memalign() {
    void* block = nullptr;
    return posix_memalign(&block, 256, 105) == 0 ? block : nullptr;
}

SITE void* keep_after_failed_realloc() {
    void* block = kept(std::malloc(110));
    static volatile std::size_t too_much = SIZE_MAX / 2;
    void* moved = std::realloc(kept(block), too_much);
    return moved != nullptr ? moved : block;
}

// Frames that are found through the frame pointer, and through a pointer that the frame stores.
[[gnu::noinline]] static void* allocate_below_alloca(std::size_t size) {
    kept(alloca(size));
    return kept(std::malloc(111));
}
[[gnu::noinline]] static void* allocate_below_realigned_stack(std::size_t size) {
    alignas(256) std::array<char, 256> aligned{};
    kept(aligned.data());
    kept(alloca(size));
    return kept(std::malloc(112));
}
SITE void* keep_below_alloca() { return kept(allocate_below_alloca(16 + random() % 3000)); }
SITE void* keep_below_realigned_stack() { return kept(allocate_below_realigned_stack(16 + random() % 3000)); }

// Five pages with the second cut out: four pages in two mappings.
SITE void* keep_mmap() {
    auto* start =
        static_cast<char*>(mmap(nullptr, 5 * page - 100, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    munmap(start + page, page);
    return start;
}
SITE void* keep_mremap() {
    void* start = mmap(nullptr, page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return kept(mremap(start, page, 3 * page, MREMAP_MAYMOVE));
}
SITE void* keep_reservation() {
    return kept(mmap(nullptr, 8 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

namespace {

struct Kind {
    void* (*allocate)();
    void (*release)(void*);
};

void release_cut_mapping(void* start) {
    munmap(start, page);
    munmap(static_cast<char*>(start) + 2 * page, 3 * page);
}

constexpr std::array<Kind, 18> kinds = {{
    {keep_malloc, std::free},
    {keep_calloc, std::free},
    {keep_realloc, std::free},
    {keep_reallocarray, std::free},
    {keep_posix_memalign, std::free},
    {keep_aligned_alloc, std::free},
    {keep_memalign, std::free},
    {keep_strdup, std::free},
    {keep_large, std::free},
    {keep_after_failed_realloc, std::free},
    {keep_below_alloca, std::free},
    {keep_below_realigned_stack, std::free},
    {keep_new, [](void* block) { operator delete(block); }},
    {keep_new_array, [](void* block) { delete[] static_cast<char*>(block); }},
    {keep_aligned_new, [](void* block) { delete static_cast<Aligned*>(block); }},
    {keep_mmap, release_cut_mapping},
    {keep_mremap, [](void* start) { munmap(start, 3 * page); }},
    {keep_reservation, [](void* start) { munmap(start, 8 * page); }},
}};

std::array<std::array<std::array<void*, kinds.size()>, blocks_each>, thread_count> blocks;
std::barrier all_threads(thread_count);

void mark_together(int thread, const char* name) {
    all_threads.arrive_and_wait();
    if (thread == 0) stepleak_mark(name);
    all_threads.arrive_and_wait();
}

void work(int thread) {
    mark_together(thread, "before");
    for (auto& row : blocks[thread]) {
        for (std::size_t kind = 0; kind < kinds.size(); ++kind) {
            kinds[kind].release(kinds[kind].allocate());
            row[kind] = kinds[kind].allocate();
        }
    }
    mark_together(thread, "kept");
    for (auto& row : blocks[(thread + 1) % thread_count]) {
        for (std::size_t kind = 0; kind < kinds.size(); ++kind) kinds[kind].release(row[kind]);
    }
    mark_together(thread, "freed");
}

}  // namespace

int main() {
    std::array<std::jthread, thread_count> threads;
    for (int thread = 0; thread < thread_count; ++thread) threads[thread] = std::jthread(work, thread);
}
