#include "holders/transfer.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/error.hpp"
#include "holders/doubtful_pointers.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_graphs = 2;  // A graph is slow to load.

// With fewer, a container that gains cannot be told from one new item.
constexpr std::size_t min_births = 4;

// What must lie in the common holder. The caller may list losses that have nothing to do with the gain.
constexpr double min_share_of_gain = 0.75;
constexpr double min_share_of_loss = 0.5;

struct Amounts {
    double gained = 0;
    double lost = 0;

    void add(const Amounts& other) {
        gained += other.gained;
        lost += other.lost;
    }
};

// The blocks of both sides at and below a node.
struct Below : Amounts {
    std::uint32_t first_birth = std::numeric_limits<std::uint32_t>::max();  // Of the gaining side.
    std::uint32_t last_birth = 0;
};

// The items of a container that belong to one side each.
struct Slots : Amounts {
    std::size_t count = 0;
};

class Comparison {
public:
    Comparison(const Ownership& owners, std::span<const SiteId> gaining, std::span<const SiteId> losing)
        : graph_(owners.graph),
          forest_(owners.forest),
          gaining_(gaining.begin(), gaining.end()),
          losing_(losing.begin(), losing.end()) {}

    std::optional<bool> have_one_holder() {
        for (const Node& node : graph_.nodes) {
            if (node.site != 0 && gaining_.contains(node.site)) births_.insert(node.birth);
        }
        if (births_.size() < min_births) return std::nullopt;
        add_up();
        if (total_.gained == 0 || total_.lost == 0) return std::nullopt;
        if (is_most(in_common())) return true;
        return is_most(rooted_) ? std::optional(false) : std::nullopt;
    }

private:
    [[nodiscard]] bool is_most(const Amounts& part) const {
        return part.gained >= min_share_of_gain * total_.gained &&
               part.lost >= min_share_of_loss * total_.lost;
    }

    // The newest blocks are left out, since the job may still be using them.
    void add_own(NodeId id) {
        const Node& node = graph_.nodes[id];
        const bool is_gain = gaining_.contains(node.site) && node.birth != *births_.rbegin();
        if (node.site == 0 || (!is_gain && !losing_.contains(node.site))) return;
        const Amounts own = is_gain ? Amounts{node.bytes(), 0} : Amounts{0, node.bytes()};
        total_.add(own);
        if (forest_.kind(id) == HolderKind::python) rooted_.add(own);
        Below& below = below_[id];
        below.add(own);
        if (!is_gain) return;
        below.first_birth = std::min(below.first_birth, node.birth);
        below.last_birth = std::max(below.last_birth, node.birth);
    }

    // An item that has gained for most of the time is a holder itself, like a list in a dict of lists.
    [[nodiscard]] bool is_slot(NodeId node, const Below& below) const {
        const Arc arc = forest_.arc_to(node);
        if (!arc.is_element() && arc.kind() != Edge::pointer && arc.kind() != Edge::reference) return false;
        if (below.gained == 0) return true;
        return below.lost == 0 &&
               below.last_birth - below.first_birth < (*births_.rbegin() - *births_.begin()) / 2;
    }

    void add_up() {
        const std::vector<NodeId>& order = forest_.order();
        for (std::size_t i = order.size(); i-- > 0;) {
            const NodeId node = order[i];
            add_own(node);
            const auto found = below_.find(node);
            if (found == below_.end() || forest_.parent(node) == 0) continue;
            const Below own = found->second;
            Below& parent = below_[forest_.parent(node)];
            parent.add(own);
            parent.first_birth = std::min(parent.first_birth, own.first_birth);
            parent.last_birth = std::max(parent.last_birth, own.last_birth);
            if (!is_slot(node, own)) continue;
            Slots& slots = slots_[forest_.parent(node)];
            slots.add(own);
            ++slots.count;
        }
    }

    // Lists of one length in one namespace are parallel if each side has only its part of the positions. A
    // backlog and a log that happen to be equally long are both full.
    [[nodiscard]] Amounts in_common() const {
        Amounts common;
        std::map<std::pair<NodeId, std::uint64_t>, Amounts> parallel;
        for (const auto& [container, slots] : slots_) {
            const auto list = graph_.containers.find(container);
            if (slots.gained > 0 && slots.lost > 0) {
                common.add(slots);
            } else if (list != graph_.containers.end() && slots.count + 1 < list->second.length &&
                       forest_.arc_to(container).kind() == Edge::attribute) {
                parallel[{forest_.parent(container), list->second.length}].add(slots);
            }
        }
        for (const auto& [owner, amounts] : parallel) {
            if (amounts.gained > 0 && amounts.lost > 0) common.add(amounts);
        }
        return common;
    }

    const Graph& graph_;
    const Forest& forest_;
    std::unordered_set<SiteId> gaining_;
    std::unordered_set<SiteId> losing_;
    std::set<std::uint32_t> births_;
    std::unordered_map<NodeId, Below> below_;
    std::unordered_map<NodeId, Slots> slots_;
    Amounts total_;
    Amounts rooted_;
};

double live_bytes_of(const Process& process, std::span<const SiteId> sites, SnapshotIndex snapshot) {
    double bytes = 0;
    for (const SiteId id : sites) {
        if (const SiteHistory* site = process.site(id))
            bytes += static_cast<double>(site->at(snapshot).bytes);
    }
    return bytes;
}

}  // namespace

std::optional<bool> have_one_holder(const Ownership& owners, std::span<const SiteId> gaining,
                                    std::span<const SiteId> losing) {
    return Comparison(owners, gaining, losing).have_one_holder();
}

std::optional<bool> have_one_holder(const Process& process, std::span<const SiteId> gaining,
                                    std::span<const SiteId> losing) {
    std::multimap<double, const StoredGraph*, std::greater<>> by_smaller_side;
    for (const StoredGraph& stored : process.graphs) {
        const double bytes = std::min(live_bytes_of(process, gaining, stored.snapshot),
                                      live_bytes_of(process, losing, stored.snapshot));
        if (bytes > 0) by_smaller_side.emplace(bytes, &stored);
    }
    std::size_t tried = 0;
    for (const auto& [bytes, stored] : by_smaller_side) {
        if (tried++ == max_graphs) break;
        try {
            const Ownership owners(load_without_doubtful_pointers(process, *stored), process.info);
            if (const auto answer = have_one_holder(owners, gaining, losing)) return answer;
        } catch (const MalformedRecord&) {
            continue;  // explain() warns of damaged graphs.
        }
    }
    return std::nullopt;
}

}  // namespace stepleak::analyzer
