#include "holders/piles.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "holders/path.hpp"

namespace stepleak::analyzer {
namespace {

// What a recent block counts for: enough to decide where there is nothing older.
constexpr double weight_of_recent = 0.02;

// A site with blocks in several piles goes to the largest that has this share of the site's biggest part.
constexpr double min_share_of_best = 0.5;

// Below this many blocks per unit, a site grows by replacing one block with a larger one.
constexpr double replacing_rate = 0.01;

// The growing blocks at and below a node.
struct Below {
    float newest = -1;        // Negative if there are none.
    float newest_child = -1;  // The same for the children seen so far.
    float first_child = -1;
    bool gains = false;  // It, or something that it holds, has children of different ages.
};

struct Glimpse {
    NodeId entry = 0;
    std::unordered_set<float> ages;
};

class PileFinder {
public:
    PileFinder(const Ownership& owners, const Ages& ages, std::span<const Growth> growths,
               const LineOfSite& line_of)
        : owners_(owners), ages_(ages), growths_(growths), line_of_(line_of) {
        for (std::size_t i = 0; i < growths.size(); ++i) growth_of_site_.emplace(growths[i].site, i);
    }

    std::vector<Pile> find() {
        find_what_is_below();
        find_entries();
        weigh_piles();
        return collect();
    }

private:
    [[nodiscard]] bool grows(NodeId node) const {
        return graph_.nodes[node].site != 0 && growth_of_site_.contains(graph_.nodes[node].site);
    }

    void find_what_is_below() {
        below_.resize(graph_.end());
        const auto& order = forest_.order();
        for (std::size_t i = order.size(); i-- > 0;) {
            const NodeId node = order[i];
            Below& own = below_[node];
            own.newest = std::max(own.newest_child, grows(node) ? ages_.of(graph_.nodes[node].birth) : -1);
            if (own.newest < 0) continue;
            Below& parent = below_[forest_.parent(node)];
            if (parent.newest_child < 0) parent.first_child = own.newest;
            // The parts of one object may be made on both sides of a step's end.
            const float apart = growths_.front().unit == Unit::step ? 1 : 0;
            parent.gains |=
                parent.newest_child >= 0 && std::max(std::abs(parent.newest_child - own.newest),
                                                     std::abs(parent.first_child - own.newest)) > apart;
            parent.gains |= own.gains && (graph_.is_block(node) || !grows(node));
            parent.newest_child = std::max(parent.newest_child, own.newest);
        }
    }

    [[nodiscard]] bool is_named(NodeId node) const {
        const Edge kind = forest_.arc_to(node).kind();
        return forest_.parent(node) != 0 && (kind == Edge::attribute || kind == Edge::attributes);
    }

    // On the way down from a top, the entry is the first node that was added and is not itself added to.
    [[nodiscard]] bool is_entry(NodeId node) const {
        if (graph_.nodes[node].has(NodeFlag::root)) return false;
        if (graph_.is_block(node) || grows(node) || forest_.kind(node) == HolderKind::cycle) return true;
        // An ownerless object may share what is below it with others of its kind, and so seem to gain.
        if (forest_.parent(node) == 0 && graph_.nodes[node].site != 0 &&
            forest_.kind(node) == HolderKind::lost)
            return true;
        return !below_[node].gains && !is_named(node);
    }

    void find_entries() {
        // A part from a free list is older than its whole, which then seems to gain. Its like show that it
        // does not.
        constexpr std::size_t max_others_per_entry = 3;
        std::unordered_map<std::uint64_t, std::pair<std::size_t, std::size_t>> entries_and_others;
        const auto is_like_entries = [&](NodeId node) {
            const auto counts = entries_and_others.find(owners_.signatures[node]);
            return counts != entries_and_others.end() && counts->second.first > 1 &&
                   counts->second.second <= max_others_per_entry * counts->second.first;
        };
        for (const bool is_first_pass : {true, false}) {
            entry_of_.assign(graph_.end(), 0);
            for (const NodeId node : forest_.order()) {
                entry_of_[node] = entry_of_[forest_.parent(node)];
                if (entry_of_[node] != 0 || below_[node].newest < 0) continue;
                if (is_entry(node) || (!is_first_pass && is_like_entries(node))) entry_of_[node] = node;
                if (!is_first_pass || !forest_.arc_to(node).is_element()) continue;
                auto& [entries, others] = entries_and_others[owners_.signatures[node]];
                ++(entry_of_[node] != 0 ? entries : others);
            }
        }
    }

    [[nodiscard]] std::uint64_t pile_of(NodeId entry) const {
        const NodeId parent = forest_.parent(entry);
        const Arc arc = forest_.arc_to(entry);
        if (parent == 0)
            return owners_.signatures[entry] +
                   (graph_.is_block(entry) ? line_of_(graph_.nodes[entry].site) : 0);
        const bool is_variable = arc.kind() == Edge::attribute && !is_namespace_that_grows(parent);
        return is_variable ? step_signature(graph_, owners_.signatures[parent], arc)
                           : owners_.signatures[parent];
    }

    // Its table is a growing block, so its names are not fixed ones.
    [[nodiscard]] bool is_namespace_that_grows(NodeId node) const {
        if (graph_.kind(node) != Kind::mapping) return false;
        const auto arcs = graph_.arcs_of(node);
        return !arcs.empty() && arcs.back().kind() == Edge::storage && grows(arcs.back().target);
    }

    // What the running step or trial has made says nothing about who will keep it. A trial is noticed a
    // little after its first objects are made, so those go by the rest of their entry.
    [[nodiscard]] bool is_in_use(NodeId node, float age) const {
        const bool entry_is_new = below_[entry_of_[node]].newest == ages_.now();
        return age == ages_.now() ||
               (growths_.front().unit == Unit::trial && entry_is_new && age + 1 >= ages_.now());
    }

    void weigh_piles() {
        weights_.resize(growths_.size());
        for (const NodeId id : forest_.order()) {
            if (entry_of_[id] == 0 || !grows(id)) continue;
            const Node& node = graph_.nodes[id];
            const std::size_t growth = growth_of_site_.at(node.site);
            const float age = ages_.of(node.birth);
            if (is_in_use(id, age) && growths_[growth].blocks_per_unit >= replacing_rate) continue;
            const double weight = node.bytes() * (ages_.is_recent(age) ? weight_of_recent : 1);
            const std::uint64_t pile = pile_of(entry_of_[id]);
            weights_[growth][pile] += weight;
            totals_[pile] += weight;
            glimpses_[pile].entry = entry_of_[id];
            glimpses_[pile].ages.insert(age);
        }
        for (std::size_t growth = 0; growth < growths_.size(); ++growth) leave_out_what_passes(growth);
    }

    // A window has many recent blocks of a site that grows elsewhere. No place has gained more than the site.
    void leave_out_what_passes(std::size_t position) {
        const Growth& growth = growths_[position];
        if (growth.unit != Unit::step || growth.blocks_per_unit < replacing_rate) return;
        constexpr std::size_t times_as_many_ages = 3;
        std::size_t most_ages = 0;
        for (const auto& [pile, weight] : weights_[position]) {
            const std::size_t ages = glimpses_.at(pile).ages.size();
            if (weight >= growth.bytes_per_unit * static_cast<double>(ages) * min_share_of_best)
                most_ages = std::max(most_ages, ages);
        }
        for (auto& [pile, weight] : weights_[position]) {
            const double steps = ages_.now() - std::ranges::min(glimpses_.at(pile).ages) + 1;
            weight = std::min(weight, steps * growth.bytes_per_unit);
            // Nor has one with blocks of few ages, beside one that keeps getting them.
            if (times_as_many_ages * glimpses_.at(pile).ages.size() <= most_ages) weight *= weight_of_recent;
        }
    }

    [[nodiscard]] std::uint64_t choose_pile(const std::map<std::uint64_t, double>& weights) const {
        double best = 0;
        for (const auto& [pile, weight] : weights) best = std::max(best, weight);
        const auto rank = [&](const auto& part) {
            return part.second >= best * min_share_of_best ? totals_.at(part.first) : -1;
        };
        return std::ranges::max_element(weights, {}, rank)->first;
    }

    // A place that only has the last few blocks does not gain them.
    void add_rivals(Pile& pile) const {
        constexpr double min_share = 0.2;
        constexpr std::size_t min_ages = 4;
        std::map<std::uint64_t, double> bytes;
        double all = 0;
        for (const std::size_t growth : pile.growths) {
            for (const auto& [place, weight] : weights_[growth]) {
                bytes[place] += weight;
                all += weight;
            }
        }
        const float halfway = (std::ranges::min(glimpses_.at(pile.signature).ages) + ages_.now()) / 2;
        for (const auto& [place, weight] : bytes) {
            const Glimpse& glimpse = glimpses_.at(place);
            if (place == pile.signature || weight < min_share * all || glimpse.ages.size() < min_ages ||
                std::ranges::min(glimpse.ages) > halfway || forest_.kind(glimpse.entry) != HolderKind::python)
                continue;
            pile.rivals.push_back(glimpse.entry);
            pile.share -= weight / all;
        }
    }

    [[nodiscard]] std::vector<Pile> collect() const {
        std::vector<Pile> piles;
        std::unordered_map<std::uint64_t, std::size_t> positions;
        for (std::size_t growth = 0; growth < weights_.size(); ++growth) {
            if (weights_[growth].empty()) continue;
            const auto [place, is_new] = positions.try_emplace(choose_pile(weights_[growth]), piles.size());
            if (is_new) piles.emplace_back().signature = place->first;
            piles[place->second].growths.push_back(growth);
        }
        std::unordered_map<NodeId, Pile*> pile_of_entry;
        for (const NodeId node : forest_.order()) {
            if (entry_of_[node] == node) {
                const auto place = positions.find(pile_of(node));
                if (place == positions.end()) continue;
                pile_of_entry[node] = &piles[place->second];
                piles[place->second].entries.push_back(node);
            }
            const auto pile = pile_of_entry.find(entry_of_[node]);
            if (pile != pile_of_entry.end()) pile->second->nodes.push_back(node);
        }
        for (Pile& pile : piles) add_rivals(pile);
        return piles;
    }

    const Ownership& owners_;
    const Graph& graph_ = owners_.graph;
    const Forest& forest_ = owners_.forest;
    const Ages& ages_;
    std::span<const Growth> growths_;
    const LineOfSite& line_of_;
    std::unordered_map<SiteId, std::size_t> growth_of_site_;
    std::vector<Below> below_;
    std::vector<NodeId> entry_of_;
    std::vector<std::map<std::uint64_t, double>> weights_;  // Each growth's bytes, by pile.
    std::unordered_map<std::uint64_t, double> totals_;
    std::unordered_map<std::uint64_t, Glimpse> glimpses_;
};

}  // namespace

Ages::Ages(const Process& process, const Timeline& timeline, Unit unit, SnapshotIndex now) {
    const auto add = [&](SnapshotIndex snapshot, double position) {
        if (snapshot > now) return;
        sequences_.push_back(process.snapshots[snapshot].sequence);
        positions_.push_back(static_cast<float>(position));
    };
    if (unit == Unit::second) {
        for (SnapshotIndex snapshot = 0; snapshot <= now; ++snapshot)
            add(snapshot, timeline.position(process, unit, snapshot));
    } else {
        for (const Tick& tick : unit == Unit::step ? timeline.steps : timeline.trial_starts)
            add(tick.snapshot, tick.position);
    }
    now_ = positions_.empty() ? 0 : positions_.back();
    // The first steps begin at 0, but what comes before the first trial belongs to it.
    if (unit == Unit::trial && !positions_.empty()) first_ = positions_.front();
    recent_ = of(process.snapshots[now].sequence);
}

float Ages::of(std::uint32_t birth) const {
    const auto after = std::ranges::lower_bound(sequences_, birth);
    return after == sequences_.begin() ? first_ : positions_[after - sequences_.begin() - 1];
}

std::vector<Pile> find_piles(const Ownership& owners, const Ages& ages, std::span<const Growth> growths,
                             const LineOfSite& line_of) {
    return PileFinder(owners, ages, growths, line_of).find();
}

bool only_wraps(const Ownership& owners, const Pile& own, NodeId entry, const Pile& other) {
    if (owners.graph.is_block(entry) || owners.forest.arc_to(entry).kind() == Edge::key) return true;
    std::unordered_set<NodeId> below;
    std::unordered_set<NodeId> targets;
    for (const NodeId node : own.nodes) {
        if (node != entry && !below.contains(owners.forest.parent(node))) continue;
        below.insert(node);
        for (const Arc& arc : owners.graph.arcs_of(node)) targets.insert(arc.target);
    }
    return std::ranges::any_of(other.nodes, [&](NodeId node) { return targets.contains(node); });
}

}  // namespace stepleak::analyzer
