#include "holders/capacity.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "holders/garbage.hpp"
#include "holders/items.hpp"

namespace stepleak::analyzer {
namespace {

// The length at the end of the run is worked out from counts of blocks, which may be sampled.
constexpr double tolerance_of_length = 1.05;

// What a cause has in one store.
struct Fill {
    double bytes = 0;
    double array_bytes = 0;
    double parameter_bytes = 0;
    double keys = 0;
    double values = 0;
    double running =
        0;  // Of the keys and values: those of the running step or trial, which holds parts of them.
    double running_bytes = 0;

    // Other sites may have filled the rest.
    [[nodiscard]] double items(const Store& store) const {
        const double seen = std::max(keys, values);
        if (store.kind == Store::Kind::gradients) return seen;
        return seen > 0 ? std::min(seen, store.length) : store.length;
    }

    // The store has items.
    [[nodiscard]] double bytes_per_item(const Store& store) const {
        const double all = items(store);
        const double settled = all - std::ceil(running * all / std::max(keys + values, 1.0));
        return settled > 0 ? (bytes - running_bytes) / settled : bytes / all;
    }
};

// A cause's blocks by store and item: in the innermost stores, or in those around them.
class Filling {
public:
    Filling(const Gains& gains, Stores& stores, bool is_outer)
        : gains_(gains), stores_(stores), is_outer_(is_outer) {}

    std::optional<Capacity> capacity() {
        const auto scale = gains_.scale_if_all_in([&](NodeId id) { return slot_of(id).store != 0; });
        if (!scale) return std::nullopt;
        sort_blocks();
        drop_chance_stores();
        for (const auto& [node, fill] : fills_) item_count_ += fill.items(store(node));
        add_empty_peers();
        const NodeId largest =
            std::ranges::max_element(fills_, {}, [](const auto& fill) { return fill.second.bytes; })->first;
        const bool is_container = store(largest).kind == Store::Kind::container;
        if (are_more_stores_made() || has_passed_capacity() || do_items_escape(is_container))
            return std::nullopt;

        Capacity capacity{is_container ? Capacity::Kind::container : Capacity::Kind::optimizer_state};
        for (const auto& [node, fill] : fills_) {
            if (signature(node) == signature(largest)) capacity.items += store(node).capacity;
            capacity.bytes += bytes_when_full(store(node), fill);
            if (const Store& own = store(node);
                is_container && gains_.process.info.was_attached() && own.capacity > 0)
                capacity.in_earlier_items +=
                    *scale * bytes_when_full(own, fill) * (own.length - fill.items(own)) / own.capacity;
        }
        const auto bytes = gains_.confirm(bytes_ * *scale, capacity.bytes * *scale);
        if (!bytes) return std::nullopt;
        capacity.bytes = *bytes;
        return capacity;
    }

private:
    [[nodiscard]] const Store& store(NodeId node) const { return stores_.all().at(node); }
    [[nodiscard]] std::uint64_t signature(NodeId node) const { return gains_.owners.signatures[node]; }

    // An lru_cache and its table are one store.
    [[nodiscard]] Slot merged(Slot slot) const {
        const Slot above = stores_.slot_of(slot.store);
        const bool is_table =
            above.store != 0 && above.item == slot.store && gains_.owners.graph.is_lru_cache(above.store) &&
            store(slot.store).is_enforced && gains_.owners.graph.kind(slot.store) == Kind::mapping;
        return is_table ? Slot{above.store, slot.item} : slot;
    }

    [[nodiscard]] Slot slot_of(NodeId node) const {
        const Slot inner = merged(stores_.slot_of(node));
        if (!is_outer_ || inner.store == 0) return inner;

        // A model in a cache takes its gradients along, and the optimizer of the newest is no second store.
        const Store::Kind kind = store(inner.store).kind;
        const Slot outer = merged(stores_.slot_of(kind == Store::Kind::gradients ? inner.item : inner.store));
        return outer.store != 0 || kind != Store::Kind::container ? outer : inner;
    }

    void sort_blocks() {
        std::map<NodeId, Item> by_node;
        for (const NodeId id : gains_.blocks) {
            const Slot slot = slot_of(id);
            if (slot.store == 0) continue;
            const Node& node = gains_.node(id);
            bytes_ += node.bytes();
            fills_[slot.store].bytes += node.bytes();
            if (gains_.is_of(id, Contents::arrays)) fills_[slot.store].array_bytes += node.bytes();
            if (slot.item == 0) continue;
            const float age = gains_.age(id);
            const double weight = node.weight;
            Item& item = by_node.try_emplace(slot.item, Item{slot.item, slot.store, {}, age, age, 0, weight})
                             .first->second;
            item.blocks.push_back(id);
            item.first = std::min(item.first, age);
            item.last = std::max(item.last, age);
            item.bytes += static_cast<double>(node.size);
            item.weight = std::min(item.weight, weight);
        }
        for (auto& [node, item] : by_node) {
            Fill& fill = fills_[item.store];
            (gains_.owners.forest.arc_to(node).kind() == Edge::key ? fill.keys : fill.values) += item.weight;
            if (store(item.store).kind != Store::Kind::container)
                fill.parameter_bytes += stores_.parameter_bytes(node);
            if (item.last >= gains_.ages.now()) {
                fill.running += item.weight;
                fill.running_bytes += item.bytes;
            }
            items_.push_back(std::move(item));
        }
        std::ranges::stable_sort(items_, {}, &Item::first);
    }

    // Python's free lists put a few of a site's blocks into stores that have nothing to do with it.
    void drop_chance_stores() {
        constexpr double max_chance_share = 0.01;
        std::map<std::uint64_t, double> bytes;
        for (const auto& [node, fill] : fills_) bytes[signature(node)] += fill.bytes;
        if (std::ranges::none_of(bytes, [&](const auto& form) { return 2 * form.second > bytes_; })) return;
        const auto is_chance = [&](NodeId node) {
            return bytes[signature(node)] < max_chance_share * bytes_;
        };
        std::erase_if(fills_, [&](const auto& fill) { return is_chance(fill.first); });
        std::erase_if(items_, [&](const Item& item) { return is_chance(item.store); });
    }

    // Such as the windows of metrics that have not been logged yet.
    void add_empty_peers() {
        std::set<std::pair<std::uint64_t, double>> forms;
        for (const auto& [node, fill] : fills_) forms.emplace(signature(node), store(node).capacity);
        for (const auto& [node, peer] : stores_.all()) {
            if (peer.kind == Store::Kind::container && peer.length == 0 &&
                forms.contains({signature(node), peer.capacity}))
                fills_.try_emplace(node);
        }
    }

    // Or more parameters. An owner with no site was made during start-up.
    [[nodiscard]] bool are_more_stores_made() const {
        const float middle = gains_.middle();
        std::set<float> ages;
        for (const auto& [node, fill] : fills_) {
            const Store& own = store(node);
            const SiteId site = gains_.node(own.owner).site;
            if (gains_.later(site).blocks > 0) return true;
            if (own.newest_parameter != 0 && gains_.ages.of(own.newest_parameter) > middle) return true;
            ages.insert(site != 0 ? gains_.age(own.owner) : 0);
        }
        return ages.size() > 1 && *ages.rbegin() >= middle;
    }

    // The graph may be from early in the run. The items have since multiplied as their largest site's blocks
    // have.
    [[nodiscard]] bool has_passed_capacity() const {
        std::map<SiteId, std::pair<double, double>> bytes_and_blocks;
        for (const Item& item : items_) {
            for (const NodeId id : item.blocks) {
                auto& [bytes, blocks] = bytes_and_blocks[gains_.node(id).site];
                bytes += gains_.node(id).bytes();
                blocks += gains_.node(id).weight;
            }
        }
        if (bytes_and_blocks.empty()) return false;
        const auto& [site, held] =
            *std::ranges::max_element(bytes_and_blocks, {}, [](const auto& part) { return part.second; });
        double length =
            item_count_ * static_cast<double>(gains_.later(site).blocks) / std::max(held.second, 1.0);
        double capacity = 0;
        for (const auto& [node, fill] : fills_) {
            // Where the capacity is enforced, new items may take the place of other sites' items.
            const Store& own = store(node);
            length += own.is_enforced ? fill.items(own) : std::max(own.length, fill.items(own));
            capacity += own.capacity;
        }
        return length > tolerance_of_length * capacity + 1;
    }

    [[nodiscard]] bool do_items_escape(bool is_container) const {
        if (items_.empty()) return false;
        if (do_items_grow(gains_, items_)) return true;
        // An optimizer drops nothing, and its items are as large as their parameters.
        return is_container &&
               (do_items_get_larger(items_) || do_items_outlive_store(gains_, stores_, items_));
    }

    [[nodiscard]] double bytes_when_full(const Store& store, const Fill& fill) const {
        const double items = fill.items(store);
        if (store.kind == Store::Kind::container)
            return store.capacity *
                   (items > 0 ? fill.bytes_per_item(store) : bytes_ / std::max(item_count_, 1.0));
        if (items == 0) return fill.bytes;

        // Tensors go by the size of their parameters, and their wrappers by the count.
        const bool is_state = store.kind == Store::Kind::state;
        const double spare_items = store.capacity - (is_state ? store.length : items);
        const double spare_bytes = store.spare_bytes - (is_state ? 0 : fill.parameter_bytes);
        return fill.bytes + (fill.bytes - fill.array_bytes) / items * spare_items +
               fill.array_bytes / std::max(fill.parameter_bytes, 1.0) * spare_bytes;
    }

    const Gains& gains_;
    Stores& stores_;
    bool is_outer_;
    std::map<NodeId, Fill> fills_;
    double bytes_ = 0;  // In all the stores.
    double item_count_ = 0;
    std::vector<Item> items_;
};

}  // namespace

Capacities::Capacities(const Process& process, const Ownership& owners, const Ages& ages,
                       SnapshotIndex snapshot, const Weights::ContentsByPath* at_attaching)
    : process_(process), owners_(owners), ages_(ages), snapshot_(snapshot), stores_(owners, at_attaching) {
    for (NodeId id = 1; id < owners.graph.end(); ++id) {
        if (const SiteId site = owners.graph.nodes[id].site) blocks_[site].push_back(id);
    }
}

std::optional<Capacity> Capacities::of(std::vector<Growth> growths) {
    // What is missing from it may be a second holder.
    if (owners_.graph.truncated) return std::nullopt;
    Gains gains{process_, owners_, ages_, snapshot_, std::move(growths), {}};
    for (const Growth& growth : gains.growths) {
        const std::vector<NodeId>& blocks = blocks_[growth.site];
        gains.blocks.insert(gains.blocks.end(), blocks.begin(), blocks.end());
    }
    for (const bool is_outer : {false, true}) {
        if (const auto capacity = Filling(gains, stores_, is_outer).capacity()) return capacity;
    }
    if (process_.snapshots[snapshot_].boundary == Boundary::exit) return std::nullopt;
    return find_garbage_capacity(gains);
}

}  // namespace stepleak::analyzer
