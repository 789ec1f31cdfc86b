// Threads allocate and free made-up addresses through the real ledger, stack table and unwinder, and note
// the same in a map under a mutex. Meanwhile one of them ends periods. Built with ThreadSanitizer.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "ledger/current_site.hpp"
#include "ledger/host.hpp"
#include "ledger/ledger.hpp"
#include "stacks/unwind_rule.hpp"

using namespace stepleak::shim;

namespace {

constexpr int thread_count = 4;
constexpr int operations = 30'000;
constexpr int path_bits = 6;
constexpr std::size_t pages_each = 256;

struct Expected {
    std::size_t size;
    unsigned path;
};

std::mutex model_mutex;
std::map<Address, Expected> model;
std::array<std::array<bool, pages_each>, thread_count> mapped_pages{};

void require(bool holds, const char* what) {
    if (holds) return;
    std::printf("%s\n", what);
    std::abort();
}

// Each value of `path` leads through other calls, and so must get a site of its own.
[[gnu::noinline]] int trace_along(unsigned path, int depth, const HostAllocation& allocation) {
    if (depth == 0)
        return static_cast<int>(trace_host_block(Inside(), allocation, __builtin_frame_address(0)));
    static thread_local volatile int turns = 0;
    if ((path & 1) != 0) return trace_along(path >> 1, depth - 1, allocation) + turns * 2;
    return trace_along(path >> 1, depth - 1, allocation) + turns * 3;
}

void allocate(Address address, std::mt19937& random) {
    const Expected block{1 + random() % 5000, static_cast<unsigned>(random() % (1 << path_bits))};
    const auto caller = static_cast<CallerId>(1 + block.path);
    require(trace_along(block.path, path_bits,
                        {address, block.size, block.size, built_in_pool("heap"), caller, false}) == 1,
            "a block was not traced");
    const std::scoped_lock hold(model_mutex);
    model[address] = block;
}

// Any thread's block.
void release_one(std::mt19937& random) {
    std::unique_lock hold(model_mutex);
    const auto found = model.lower_bound(random());
    if (found == model.end()) return;
    const auto [address, expected] = *found;
    model.erase(found);
    hold.unlock();
    require(host_blocks.may_have(address), "the filter missed a block");
    const std::optional<Block> block = untrace_host_block(Locked(), address, expected.size, false);
    require(block && block->size == expected.size, "a block was lost or changed");
}

void map_or_unmap(int thread, std::mt19937& random) {
    const std::size_t first = random() % pages_each;
    const std::size_t count = 1 + random() % std::min<std::size_t>(20, pages_each - first);
    const Address start = ((thread + 1) * pages_each + first) * page_size();
    const bool maps = random() % 2 == 0;
    const SiteId site = maps ? current_site(Inside(), Pool(built_in_pool("mmap"))) : SiteId::none;
    add_mapping(Locked(), site, start, count * page_size());
    std::fill_n(mapped_pages[thread].begin() + first, count, maps);
}

void end_period() {
    const Locked locked;
    callers.start_period(sites(locked).snapshots() + 2, false);
    sites(locked).end_snapshot(sites(locked).changed().size());
}

void work(int thread) {
    std::mt19937 random(thread);
    for (std::uint32_t i = 1; i <= operations; ++i) {
        // An odd factor spreads the addresses, and repeats none. Each two share a cell of the filter.
        const std::uint32_t address = (((i + 1) / 2 * thread_count + thread) * 2654435761U << 4) + i % 2 * 8;
        if (random() % 5 < 3) allocate(address, random);
        if (random() % 5 < 2) release_one(random);
        if (random() % 8 == 0) map_or_unmap(thread, random);
        if (thread == 0 && i % 500 == 0) end_period();
    }
}

PoolTotal total_of(const Locked& locked, Pool pool) {
    return *std::ranges::find(sites(locked).totals(), pool, &PoolTotal::pool);
}

void compare_with_model(const Locked& locked) {
    std::map<SiteId, Counters> expected;
    std::map<unsigned, SiteId> site_of_path;
    for (const auto& [address, block] : model) {
        const SiteId site = find_host_block(locked, address).value_or(LiveBlock{}).site;
        require(site_of_path.try_emplace(block.path, site).first->second == site, "one stack has two sites");
        expected[site].bytes += static_cast<std::int64_t>(block.size);
        ++expected[site].blocks;
    }
    require(expected.size() == 1 << path_bits, "two stacks share a site");
    require(host_blocks.size(locked) == model.size(), "the table has blocks that were freed");
    for (const auto& [site, counters] : expected)
        require(sites(locked)[site].live == counters, "a site is miscounted");

    std::int64_t pages = 0;
    for (const auto& own : mapped_pages) pages += std::count(own.begin(), own.end(), true);
    require(
        total_of(locked, Pool(built_in_pool("mmap"))).bytes == pages * static_cast<std::int64_t>(page_size()),
        "mappings are miscounted");

    std::int64_t at_peak = 0;
    for (const auto& [site, counters] : expected) at_peak += sites(locked).at_peak(site).bytes;
    require(at_peak == total_of(locked, Pool(built_in_pool("heap"))).peak_bytes,
            "the peak's sites do not add up to it");
}

// A kind that is declared at run time has a pool, with its own peak, on each device.
void use_declared_kind() {
    const stepleak::format::PoolKind custom{"custom", Contents::arrays, "custom memory", "Custom blocks"};
    const PoolKindId kind = pool_kinds.declare(Locked(), custom);
    require(static_cast<std::size_t>(kind) == stepleak::format::built_in_pools.size() + 1 &&
                pool_kinds.declare(Locked(), custom) == kind,
            "a kind was not declared exactly once");
    for (const int device : {0, 1}) {
        const SiteId site = current_site(Inside(), Pool(kind, device));
        const Locked locked;
        add_block(locked, site, page_size() * (device + 1), 100 + device);
        require(total_of(locked, Pool(kind, device)).peak_bytes == 100 + device, "two devices share a peak");
    }
    require(remove_block(Locked(), kind, page_size())->contents == Contents::arrays, "a block lost its kind");
}

void release_all(const Locked& locked) {
    for (const auto& [address, block] : model) {
        require(host_blocks.may_have(address), "the filter missed a block");
        untrace_host_block(locked, address, block.size, false);
    }
    for (const auto& [address, block] : model)
        require(!host_blocks.may_have(address), "the filter kept a block");
}

}  // namespace

int main() {
    require(load_libunwind(), "libunwind did not load");
    reset_lock();
    tracking = true;
    declare_built_in_kinds(Locked());
    new_sites_left = SIZE_MAX;
    {
        std::vector<std::jthread> threads;
        threads.reserve(thread_count);
        for (int thread = 0; thread < thread_count; ++thread) threads.emplace_back(work, thread);
    }
    compare_with_model(Locked());
    release_all(Locked());
    use_declared_kind();
    std::printf("%zu blocks agree\n", model.size());
}
