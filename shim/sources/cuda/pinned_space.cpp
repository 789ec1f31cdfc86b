// Charges the free space of PyTorch's busy segments to the tensors that keep them from being returned.
#include <algorithm>
#include <array>
#include <cstdint>

#include "base/budget.hpp"
#include "base/containers.hpp"
#include "base/options.hpp"
#include "dump/dump.hpp"
#include "recorder/recorder.hpp"
#include "sources/cuda/memory.hpp"
#include "sources/cuda/segments.hpp"

namespace stepleak::shim::cuda {
namespace {

constexpr std::int64_t least_rise = 2'000'000;  // The smallest segment, less a small tensor.
constexpr std::int64_t share_of_gain = 16;

// Younger tensors are the step's own, or a batch that was fetched ahead.
constexpr std::uint32_t least_age = 2;

// It takes two object graphs to show a holder. A few rises come by chance, with batches of varying size.
constexpr std::array rises_with_graph = {4, 10};

constexpr TimeBudget fresh_budget{200 * millisecond, 1000};

struct DeviceHistory {
    std::uint32_t first_snapshot;  // Of the first step with a cache on the device.
    std::int64_t steps;
    std::int64_t first_fragmented;
    std::int64_t most_fragmented;  // At a census.
    std::int64_t most_charged;
    int rises;
};

constinit std::array<DeviceHistory, max_devices> histories{};
constinit TimeBudget budget = fresh_budget;

struct Pin {
    SiteId site;
    std::uint32_t birth;
    std::int64_t tensor_bytes;
    std::int64_t free_bytes;
};

struct Search {
    const Locked& locked;
    int device;
    std::uint32_t first_birth;
    std::uint32_t last_birth;
    Map<Pin>& pins;  // By the segment's start.
};

// The newest is blamed, since the older ones had left the segment in use.
void consider(const LiveBlock& block, void* context) {
    const Search& search = *static_cast<const Search*>(context);
    if (block.contents != Contents::arrays || block.birth < search.first_birth ||
        block.birth > search.last_birth ||
        sites(search.locked).pool_of(block.site) != Pool(built_in_pool("cuda_tensor"), search.device)) {
        return;
    }
    for (const Segment& segment : segments_under(search.locked, block.address, block.size)) {
        if (segment.is_private() || segment.free_bytes() <= 0) continue;
        Pin* pin = search.pins.find_or_add(segment.start);
        if (pin != nullptr && block.birth > pin->birth)
            *pin = {block.site, block.birth, static_cast<std::int64_t>(block.size), segment.free_bytes()};
    }
}

// The recorder takes graphs by itself where the tensors grow by half the limit.
void ask_for_holders(DeviceHistory& history, std::int64_t charged, std::int64_t tensor_bytes) {
    if (charged <= history.most_charged) return;
    history.most_charged = charged;
    const bool is_turn = std::ranges::count(rises_with_graph, ++history.rises) > 0;
    if (is_turn && tensor_bytes < history.steps * options.limits.per_step) add_graph_to_next_boundary();
}

void write_census(const Locked& locked, std::uint32_t sequence, int device, DeviceHistory& history) {
    Scoped<Map<Pin>> pins;
    Search search{locked, device, history.first_snapshot + 1, sequence - least_age, pins};
    for_each_block(locked, consider, &search);

    Scoped<Map<Counters>> by_site;
    std::int64_t charged = 0;
    std::int64_t tensor_bytes = 0;
    pins.for_each([&](Address, const Pin& pin) {
        if (Counters* sum = by_site.find_or_add(static_cast<std::uint64_t>(pin.site)))
            *sum = {sum->bytes + pin.free_bytes, sum->blocks + 1};
        charged += pin.free_bytes;
        tensor_bytes += pin.tensor_bytes;
    });
    Scoped<Payload> record;
    record.number(device + 1).number(sequence);
    by_site.for_each([&](std::uint64_t site, Counters counters) {
        add_counters(locked, record, static_cast<SiteId>(site), counters);
    });
    write_record(locked, format::Record::pinned, record);
    ask_for_holders(history, charged, tensor_bytes);
}

}  // namespace

void describe_pinned_space(const Locked& locked, std::uint32_t sequence, int device) {
    const DeviceTotals& totals = totals_of(locked, device);
    if (!totals.has_torch_cache) return;
    DeviceHistory& history = histories[static_cast<std::size_t>(device)];
    if (history.steps++ == 0) {
        history.first_snapshot = sequence;
        history.first_fragmented = history.most_fragmented = totals.fragmented;
    }
    const std::int64_t gain = history.most_fragmented - history.first_fragmented;
    if (sequence <= history.first_snapshot + least_age ||
        totals.fragmented < history.most_fragmented + std::max(least_rise, gain / share_of_gain)) {
        return;
    }
    budget.run_if(false, [&] {
        history.most_fragmented = totals.fragmented;
        write_census(locked, sequence, device, history);
    });
}

void forget_pinned_space() {
    histories = {};
    budget = fresh_budget;
}

}  // namespace stepleak::shim::cuda
