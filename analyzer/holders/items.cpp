#include "holders/items.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace stepleak::analyzer {
namespace {

constexpr double nearly_all = 0.9;

Items oldest_quarter(Items items) { return items.first((items.size() + 3) / 4); }
Items newest_quarter(Items items) { return items.last((items.size() + 3) / 4); }

// An item may take a while to build, as an episode does. One that is still added to after half the time
// grows. A free list may give a new item one old block, so the smaller of its old and new parts counts.
bool are_added_to(const Gains& gains, Items items) {
    constexpr double max_late_share = 0.03;
    const float lag = std::max((gains.ages.now() - items.front().first) / 2, 1.0F);
    double bytes = 0;
    double late_bytes = 0;
    for (const Item& item : items) {
        double early = 0;
        double late = 0;
        for (const NodeId id : item.blocks) {
            bytes += gains.node(id).bytes();
            if (gains.age(id) < item.last - lag) early += gains.node(id).bytes();
            if (gains.age(id) > item.first + lag) late += gains.node(id).bytes();
        }
        late_bytes += std::min(early, late);
    }
    const Items oldest = oldest_quarter(items);
    const auto lasting =
        std::ranges::count_if(oldest, [&](const Item& item) { return item.last > item.first + lag; });
    return late_bytes > max_late_share * bytes || lasting > nearly_all * static_cast<double>(oldest.size());
}

// New blocks of the usual size explain less than half of the rate.
bool are_rebuilt(const Gains& gains, Items items) {
    std::unordered_map<SiteId, std::pair<double, double>> bytes_and_blocks;
    for (const Item& item : items) {
        for (const NodeId id : item.blocks) {
            auto& [bytes, blocks] = bytes_and_blocks[gains.node(id).site];
            bytes += gains.node(id).bytes();
            blocks += gains.node(id).weight;
        }
    }
    double rate = 0;
    double in_new_blocks = 0;
    for (const Growth& growth : gains.growths) {
        const auto site = bytes_and_blocks.find(growth.site);
        if (site == bytes_and_blocks.end() || site->second.second == 0) continue;
        rate += growth.bytes_per_unit;
        in_new_blocks += growth.blocks_per_unit * site->second.first / site->second.second;
    }
    return in_new_blocks < rate / 2;
}

// Whether `from` leads to most of the bytes of `to` without leaving the items.
bool lead_to(const Gains& gains, const Stores& stores, Items from, Items to) {
    std::unordered_set<NodeId> reached;
    std::vector<NodeId> pending;
    for (const Item& item : from) pending.push_back(item.node);
    while (!pending.empty()) {
        const NodeId node = pending.back();
        pending.pop_back();
        for (const Arc& arc : gains.owners.graph.arcs_of(node)) {
            if (!arc.is_stray() && stores.slot_of(arc.target).item != 0 && reached.insert(arc.target).second)
                pending.push_back(arc.target);
        }
    }
    double bytes = 0;
    double reached_bytes = 0;
    for (const Item& item : to) {
        bytes += item.bytes;
        for (const NodeId id : item.blocks)
            reached_bytes += reached.contains(id) ? static_cast<double>(gains.node(id).size) : 0;
    }
    return reached_bytes > bytes / 4;
}

// Links that go both ways are those of a cache's own order, which it undoes when it drops an item.
bool are_chained(const Gains& gains, const Stores& stores, Items items) {
    return lead_to(gains, stores, newest_quarter(items), oldest_quarter(items)) &&
           !lead_to(gains, stores, oldest_quarter(items), newest_quarter(items));
}

// Tensors and arrays are held by their views, and the references of keys are not all counted.
bool are_held_by_native_code(const Gains& gains, Items items) {
    const Graph& graph = gains.owners.graph;
    const auto count = std::ranges::count_if(items, [&](const Item& item) {
        return gains.node(item.node).has(NodeFlag::unaccounted) && graph.kind(item.node) != Kind::tensor &&
               !graph.has_type(item.node, "numpy.ndarray") &&
               gains.owners.forest.arc_to(item.node).kind() == Edge::item;
    });
    return static_cast<double>(count) > nearly_all * static_cast<double>(items.size());
}

// A second container that has both old and new items, and either nearly all of them or a table older than the
// newest. A batch that was drawn from the store has neither.
bool have_second_holder(const Gains& gains, Stores& stores, Items items) {
    constexpr int max_depth = 8;
    struct Tally {
        std::size_t items = 0;
        const Item* oldest = nullptr;
        const Item* newest = nullptr;
    };
    const Graph& graph = gains.owners.graph;
    const Forest& rest = stores.without_containers();
    std::unordered_map<NodeId, Tally> tallies;
    for (const Item& item : items) {
        for (NodeId node : item.blocks) {
            for (int depth = 0; depth < max_depth && rest.parent(node) != 0;
                 ++depth, node = rest.parent(node)) {
                const bool is_item = rest.arc_to(node).is_element() || graph.is_lru_cache(rest.parent(node));
                if (!is_item || graph.has_type(rest.parent(node), "tuple")) continue;
                Tally& tally = tallies[rest.parent(node)];
                if (tally.oldest == nullptr) tally.oldest = &item;
                tally.items += std::exchange(tally.newest, &item) != &item ? 1 : 0;
            }
        }
    }
    return std::ranges::any_of(tallies, [&](const auto& entry) {
        const Tally& tally = entry.second;
        const auto is_older_table = [&](const Arc& arc) {
            return graph.is_block(arc.target) && gains.node(arc.target).site != 0 &&
                   gains.age(arc.target) < tally.newest->first;
        };
        return tally.oldest <= &oldest_quarter(items).back() &&
               tally.newest >= &newest_quarter(items).front() &&
               (static_cast<double>(tally.items) >= nearly_all * static_cast<double>(items.size()) ||
                std::ranges::any_of(graph.arcs_of(entry.first), is_older_table));
    });
}

}  // namespace

bool do_items_grow(const Gains& gains, Items items) {
    return are_added_to(gains, items) || are_rebuilt(gains, items);
}

// Ragged sizes overlap. These hardly do: three quarters of the new are above three quarters of the old.
bool do_items_get_larger(Items items) {
    constexpr std::size_t min_items = 12;
    constexpr double min_ratio = 1.2;
    if (items.size() < min_items) return false;
    const auto sorted_sizes = [](Items part) {
        std::vector<double> sizes;
        for (const Item& item : part) sizes.push_back(item.bytes);
        std::ranges::sort(sizes);
        return sizes;
    };
    const std::size_t count = items.size() / 3;
    const std::size_t quartile = (count - 1) / 4;
    return sorted_sizes(items.last(count))[quartile] >
           min_ratio * sorted_sizes(items.first(count))[count - 1 - quartile];
}

bool do_items_outlive_store(const Gains& gains, Stores& stores, Items items) {
    if (are_held_by_native_code(gains, items)) return true;
    return items.front().first < items.back().first &&
           (are_chained(gains, stores, items) || have_second_holder(gains, stores, items));
}

}  // namespace stepleak::analyzer
