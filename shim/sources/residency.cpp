// Surveys where resident memory and the ledger differ: free space that live blocks pin, and pages that were
// never touched. That is slow, so it is done only when resident memory has moved.
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "base/budget.hpp"
#include "base/symbols.hpp"
#include "base/system.hpp"
#include "ledger/host.hpp"
#include "recorder/sleep.hpp"
#include "sources/heap.hpp"
#include "sources/pools.hpp"
#include "sources/sources.hpp"

namespace stepleak::shim {
namespace {

constexpr std::int64_t least_move = 1 << 20;
constexpr std::int64_t least_move_of_free_space = 2 << 20;
constexpr std::int64_t surveys_per_gain = 24;  // A rise counts from this part of all that came before it.
constexpr Nanoseconds longest_look_at_heap = 100 * millisecond;
constexpr std::size_t least_untouched_block = 64 << 10;
constexpr std::size_t least_checked_gap = 64 << 10;  // A smaller one is taken to be resident.

// The blocks that pin are often too small to get an object graph by their own growth.
constexpr std::array pinned_rises_with_graph = {4, 16, 64};

// struct mallinfo2, which glibc has had since 2.33.
struct HeapStatistics {
    std::array<std::size_t, 8> others;
    std::size_t free_bytes;
    std::size_t trimmable_bytes;
};

// Guarded by the lock.
struct State {
    TimeBudget budget{100 * millisecond, 1000};
    std::int64_t resident = 0;
    std::int64_t at_start = 0;
    std::int64_t at_survey = 0;
    std::int64_t beside_live = 0;  // When free space was last surveyed.
    std::int64_t most_beside_live = 0;
    std::int64_t most_pinned = 0;
    std::uint32_t first_birth = 0;  // Older blocks belong to the set-up.
    int pinned_rises = 0;
    int rises_in_sleep = 0;
    bool has_stepped = false;
    bool has_results = false;
};

constinit State state;
constinit std::atomic<bool> is_due{false};
constinit std::atomic<bool> is_free_space_due{false};
constinit std::atomic<Nanoseconds> time_in_allocator{0};
constinit std::atomic<std::int64_t> free_in_heap{0};
constinit std::atomic<bool> is_heap_too_slow{false};
constinit Map<Counters> pinned;
constinit Map<Counters> untouched;
constinit Map<std::uint32_t> births_of_touched_blocks;  // These need no second look.
HeapStatistics (*heap_statistics)() = nullptr;
constinit Address first_break = 0;

Address program_break() { return static_cast<Address>(system_call(SYS_brk, 0)); }

void add(Map<Counters>& census, SiteId site, std::int64_t bytes, std::int64_t weight = 1) {
    if (bytes <= 0) return;
    if (Counters* counters = census.find_or_add(static_cast<std::uint64_t>(site))) {
        counters->bytes += bytes * weight;
        counters->blocks += weight;
    }
}

// A block may have been freed past the hooks. To ask the kernel about each would take most of a survey's
// time.
class ReadablePages {
public:
    bool contain(Address address) {
        return main_heap_.contains(address) || known_.find(page_of(address)) != nullptr ||
               (is_readable(address) && known_.set(page_of(address), true));
    }

private:
    AddressRange main_heap_{first_break, program_break()};
    Scoped<Map<bool>> known_;
};

// glibc's header says whether the chunk before a block is free, and then how large it is.
std::int64_t free_chunk_before(Address block, ReadablePages& pages) {
    constexpr std::size_t previous_is_used = 1;
    constexpr std::size_t is_mapped = 2;
    const Address chunk = block - 2 * word_size;
    if (allocator_block_size != nullptr || !pages.contain(chunk)) return 0;
    const auto size = load<std::size_t>(chunk);
    if ((load<std::size_t>(chunk + word_size) & (previous_is_used | is_mapped)) != 0 || size >= chunk)
        return 0;
    return static_cast<std::int64_t>(size -
                                     (size < least_checked_gap ? 0 : bytes_not_resident(chunk - size, size)));
}

void survey_pinned(const Locked& locked) {
    pinned.release();
    Scoped<Map<bool>> seen_pools;
    ReadablePages readable_pages;
    const std::uint32_t newest = sites(locked).snapshots();
    host_blocks.for_each(locked, [&](Address address, const Block& block) {
        if (block.birth < state.first_birth || block.birth > newest) return;
        const std::int64_t weight = weight_of(locked, address, block);
        if (block.pooled == 0)
            return add(pinned, block.site, free_chunk_before(address, readable_pages), weight);
        const Address pool = python_pool_of(address);
        if (seen_pools.find(pool) == nullptr && seen_pools.set(pool, true))
            add(pinned, block.site, free_bytes_in_pool(pool));
    });
}

void survey_untouched(const Locked& locked) {
    Scoped<Map<std::uint32_t>> touched;
    host_blocks.for_each(locked, [&](Address address, const Block& block) {
        if (block.size < least_untouched_block) return;
        const std::uint32_t* birth = births_of_touched_blocks.find(address);
        const std::size_t missing =
            birth != nullptr && *birth == block.birth ? 0 : bytes_not_resident(address, block.size);
        add(untouched, block.site, static_cast<std::int64_t>(missing));
        if (missing == 0) static_cast<void>(touched.set(address, block.birth));
    });
    births_of_touched_blocks.release();
    touched.for_each([](Address address, std::uint32_t birth) {
        static_cast<void>(births_of_touched_blocks.set(address, birth));
    });
}

void survey_mappings(const Locked& locked) {
    measure_lazy_mappings(locked);
    for (const Mapping& mapping : all_mappings(locked)) {
        const std::size_t size = mapping.end - mapping.start;
        if (mapping.site != SiteId::none && !mapping.is_lazy && size >= least_untouched_block)
            add(untouched, mapping.site, static_cast<std::int64_t>(bytes_not_resident(mapping.start, size)));
    }
}

// It takes malloc's locks and visits every free chunk. Once that is too slow, later changes are unexplained.
void measure_heap(const Inside& /*inside*/) {
    if (heap_statistics == nullptr || !is_due) return;
    const Nanoseconds start = thread_time();
    if (is_free_space_due && !is_heap_too_slow)
        free_in_heap = static_cast<std::int64_t>(heap_statistics().free_bytes);
    set_gauge(format::Gauge::heap_slack_bytes, free_in_heap);
    const Nanoseconds time = thread_time() - start;
    time_in_allocator += time;
    if (time > longest_look_at_heap) is_heap_too_slow = true;
}

void survey_if_due(const Locked& locked, Boundary /*boundary*/) {
    if (!is_due.exchange(false)) return;
    const Nanoseconds start = thread_time() - time_in_allocator.exchange(0);
    if (is_free_space_due.exchange(false)) survey_pinned(locked);
    survey_untouched(locked);
    survey_mappings(locked);
    set_gauge(format::Gauge::pool_cached_bytes, free_bytes_in_arenas(locked));
    // A forked child has no sites for its parent's blocks.
    if (const std::int64_t bytes = untouched_in_inherited_blocks(locked); bytes > 0)
        add(untouched, sites(locked).site_of(StackId::none, Pool(built_in_pool("heap"))), bytes);
    state.has_results = true;
    state.budget.spend(thread_time() - start);
}

// Among the few native blocks of an early graph, stale pointers can pass for an owner. So those get one more.
void note_pinned(const Locked& locked) {
    const bool is_before_first_graph = state.pinned_rises < pinned_rises_with_graph.front();
    std::int64_t bytes = 0;
    pinned.for_each([&](std::uint64_t site, Counters counters) {
        const auto id = static_cast<SiteId>(site);
        const bool is_native = sites(locked).pool_of(id).kind != built_in_pool("python");
        if (!has_graphs_of(locked, id) || (is_native && is_before_first_graph)) bytes += counters.bytes;
    });
    if (bytes < state.most_pinned + least_move_of_free_space) return;
    state.most_pinned = bytes;
    if (std::ranges::count(pinned_rises_with_graph, ++state.pinned_rises) > 0) add_graph_to_next_boundary();
}

void write_results(const Locked& locked, std::uint32_t sequence) {
    note_pinned(locked);
    Scoped<Payload> record;
    write_census(locked, format::Record::pinned, record.number(0).number(sequence), pinned);
    record.clear();
    write_census(locked, format::Record::untouched, record.number(sequence), untouched);
    untouched.release();
    write_usage(locked, sequence);
    state.at_survey = state.resident;
}

// Any move counts four times in each doubling of the run. Otherwise only a rise does, and within the budget,
// so that memory which swings costs little.
bool has_moved(std::uint64_t number) {
    const std::int64_t move = state.resident - state.at_survey;
    if (is_on_ladder(number, 4) && std::abs(move) >= least_move) return true;
    return move >= std::max(least_move, (state.resident - state.at_start) / surveys_per_gain) &&
           state.budget.allows(monotonic_time());
}

// The blocks that pin may be too few to wake the hooks by their own bytes. A few rises are usual: the heap
// keeps its top after one step, and gives it back after another.
void wake_if_rising(const Locked& locked) {
    constexpr int rises_that_wake = 2;
    constexpr int rises_that_keep_awake = 8;
    const std::int64_t rise = state.beside_live - state.most_beside_live;
    if (rise < least_move_of_free_space) return;
    state.most_beside_live = state.beside_live;
    if (!is_asleep(locked)) return;
    if (++state.rises_in_sleep % rises_that_keep_awake == 0) wake_for_unexplained(locked, rise);
    if (state.rises_in_sleep % rises_that_wake == 0) wake(locked);
}

// Free space is by far the slower part. Its last figures stand while the live blocks explain what moves.
void ask_for_survey(const Locked& locked, bool is_first) {
    std::int64_t beside_live = state.resident;
    for (const PoolTotal& total : sites(locked).totals())
        beside_live -= total.pool.resource() == format::ResourceKind::host_memory ? total.bytes : 0;
    if (is_first || std::abs(beside_live - state.beside_live) >= least_move_of_free_space) {
        state.beside_live = beside_live;
        wake_if_rising(locked);
        is_free_space_due = true;
    }
    is_due = true;
}

void describe(const Locked& locked, std::uint32_t sequence, Boundary boundary, std::uint64_t number) {
    if (std::exchange(state.has_results, false)) return write_results(locked, sequence);
    const bool is_first_step = boundary == Boundary::step && !state.has_stepped;
    if (is_first_step || (state.first_birth == 0 && number > 1 && callers.coverage() != Coverage::none)) {
        write_usage(locked, sequence);
        state = {.resident = state.resident,
                 .at_start = state.resident,
                 .first_birth = sequence + 1,
                 .has_stepped = is_first_step};
        ask_for_survey(locked, true);
    } else if (state.first_birth != 0 && has_moved(number)) {
        ask_for_survey(locked, false);
    }
}

void start() {
    if (first_break == 0) first_break = program_break();
    state = {};
    is_due = is_free_space_due = false;
    pinned.release();
    untouched.release();
    births_of_touched_blocks.release();
}

}  // namespace

void find_heap_statistics() { resolve("mallinfo2", heap_statistics); }

void note_resident_bytes(const Locked& /*locked*/, std::int64_t bytes) { state.resident = bytes; }

constinit const Source residency_source{
    .start = start,
    .measure = [](const Inside& inside, bool /*forced*/) { measure_heap(inside); },
    .measure_at_tick = measure_heap,
    .settle = survey_if_due,
    .describe = describe};

}  // namespace stepleak::shim
