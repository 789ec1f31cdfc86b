#include "explain/holder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "explain/patterns.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_other_holders = 4;

// Native code that keeps things has a pointer to each. Where this share has none, the rest are stale.
constexpr double lost_share = 1.0 / 3;

HolderKind kind_of_unowned(const Ownership& owners, std::span<const NodeId> peers) {
    std::map<HolderKind, double> counts;
    for (const NodeId peer : peers) ++counts[owners.forest.kind(peer)];
    if (counts[HolderKind::lost] >= lost_share * static_cast<double>(peers.size())) return HolderKind::lost;
    return counts[HolderKind::unknown] > counts[HolderKind::native] ? HolderKind::unknown
                                                                    : HolderKind::native;
}

// The position on the path of a Python object that native memory refers to, or 0. The path may go on through
// native memory below an entry that Python holds, or behind a tensor, and the holder is still Python's.
std::size_t find_hidden_reference(const Graph& graph, const Path& path, NodeId entry) {
    bool is_past_entry = false;
    for (std::size_t i = 0; i < path.size(); ++i) {
        const NodeId node = path[i].target;
        is_past_entry |= node == entry;
        if (graph.is_block(node)) continue;
        if (i > 0 && graph.is_block(path[i - 1].target)) return i;
        if (is_past_entry || graph.kind(node) == Kind::tensor) break;
    }
    return 0;
}

// PyTorch keeps the hooks of a tensor or an autograd node in an OrderedDict that only C++ owns.
bool is_behind_hook(const Graph& graph, const Path& path) {
    const auto first =
        std::ranges::find_if(path, [&](const Arc& arc) { return !graph.is_block(arc.target); });
    return path.end() - first >= 2 && graph.has_type(first->target, "collections.OrderedDict") &&
           graph.kind((first + 1)->target) == Kind::function;
}

std::string native_detail(const Ownership& owners, const Path& path) {
    const Node& top = owners.graph.nodes[path.front().target];
    if (top.has(NodeFlag::pointed_at) && top.origin != 0)
        return "reached from the static data of " + owners.graph.names[top.origin];
    if (top.has(NodeFlag::pointed_at) || top.has(NodeFlag::pointed_into)) return "native memory points to it";
    const auto is_block = [&](const Arc& arc) { return owners.graph.is_block(arc.target); };
    return std::ranges::all_of(path, is_block) ? "" : "it has references that no Python object accounts for";
}

void describe_unowned(const Ownership& owners, Holding& holding) {
    const NodeId top = holding.path.front().target;
    const bool is_object = !owners.graph.is_block(top);
    if (holding.holder.kind == HolderKind::native) {
        holding.holder.detail = native_detail(owners, holding.path);
        holding.advice =
            "native code keeps these: look for a call that closes, waits for or destroys what the allocating "
            "line makes";
    }
    if (holding.holder.kind != HolderKind::lost) return;
    if (find_cycle(owners.graph, owners.forest, top).size() > 2) {
        holding.holder.detail = "a cycle through native code that nothing else points to";
        holding.advice =
            "the collector cannot see this cycle, so gc.collect() will not help: avoid the call that makes "
            "it, or update its library";
    } else if (is_object) {
        holding.holder.detail = "its reference count is above zero, but nothing in the process points to it";
        holding.advice =
            "native code lost a reference, most likely in the allocating function: update or fix that "
            "library; gc.collect() will not help";
    } else {
        holding.holder.detail = "nothing in the process points to it";
        holding.advice =
            "if the allocating call returns a pointer or a handle, keep it and free it; otherwise the "
            "library "
            "lost it: update or fix that library";
    }
}

void describe_cycle(const Ownership& owners, Holding& holding) {
    const NodeId top = holding.path.front().target;
    Path cycle = find_cycle(owners.graph, owners.forest, top);
    holding.path.insert(holding.path.begin() + 1, cycle.begin(), cycle.end());
    cycle.insert(cycle.begin(), Arc{top, 0});
    holding.holder.detail = "garbage that waits for a collection";
    holding.advice =
        "break the cycle when you are done with the object, or call gc.collect() after dropping it";

    const auto words = path_in_words(owners.graph, owners.info, cycle);
    if (words.size() < 3) return;
    holding.holder.detail += fmt::format("; the cycle closes at {} -> {} -> {}", words[words.size() - 3],
                                         words[words.size() - 2], words.back());
    const auto named =
        std::ranges::find_if(cycle, [&](const Arc& arc) { return arc.kind() == Edge::attribute; });
    if (named == cycle.end() || !words[1].starts_with('.')) return;
    holding.advice = fmt::format(
        "break the cycle: delete {}{} when you are done with it, or make the way back a weak reference; "
        "gc.collect() frees it too",
        words[0], words[1]);
}

// The arc of a path that its holder would drop: the last from a container that holds many things, or else the
// first variable. It lies before the path joins the entry's own tree.
std::size_t find_cut(const Ownership& owners, const Path& path, const std::set<NodeId>& inside) {
    constexpr std::size_t many = 3;
    std::size_t cut = 0;
    for (std::size_t i = 1; i < path.size() && !inside.contains(path[i - 1].target); ++i) {
        if (path[i].is_element() && owners.graph.arcs_of(path[i - 1].target).size() >= many) cut = i;
        if (cut == 0 && path[i].kind() == Edge::attribute) cut = i;
    }
    return std::max<std::size_t>(cut, 1);
}

// The last name on the way to a node, as the code spells it: "Net.outputs", "history" or "__main__.log".
std::string container_in_words(const Ownership& owners, const Path& path, NodeId node) {
    constexpr std::string_view variable = "variable ";
    const auto last = std::ranges::find(path, node, &Arc::target);
    const Path way(path.begin(), last == path.end() ? last : last + 1);
    const std::vector<std::string> words = path_in_words(owners.graph, owners.info, way);
    for (std::size_t i = words.size(); i-- > 1;) {
        if (words[i].starts_with(variable)) return words[i].substr(variable.size());
        // A variable whose name was not recorded shows only as its namespace.
        if (words[i] == "..." || words[i] == ".__dict__") return "it";
        if (words[i].starts_with('.')) return words[i - 1] + words[i];
    }
    return owners.graph.kind(way.front().target) == Kind::module ? words.front() : "it";
}

// A chain of trials is too short to be folded. Its head is the only entry, and holds another of its type.
bool is_short_chain(const Graph& graph, const Holding& holding, std::span<const NodeId> peers) {
    const auto is_wrapper = [&](const Arc& arc) {
        return graph.kind(arc.target) == Kind::cell || graph.has_type(arc.target, "method");
    };
    const auto entry = std::ranges::find(holding.path, holding.entry, &Arc::target);
    const auto head = std::find_if_not(entry, holding.path.end(), is_wrapper);
    if (peers.size() != 1 || head == holding.path.end()) return false;
    return !graph.is_block(head->target) && !graph.is_plain(graph.nodes[head->target].type) &&
           graph.kind(head->target) != Kind::tensor && has_its_like_below(graph, holding.path, head);
}

// There is no container to empty.
void describe_chain(const Ownership& owners, std::span<const NodeId> peers, Holding& holding) {
    Holder& holder = holding.holder;
    const bool is_plain = has_plain_holder(holding);
    if (!is_plain && holder.kind != HolderKind::native) return;
    if (!is_chain(holder.path) && !is_short_chain(owners.graph, holding, peers)) return;
    if (is_plain) holder.detail = "a chain, in which each link keeps the next";
    holding.advice =
        "cut the chain where the path repeats: keep only what you need of the link before, or refer to it "
        "weakly; gc.collect() will not help";
}

}  // namespace

void advise_by_pattern(const Ownership& owners, NodeId named, Holding& holding) {
    const Pattern pattern = match_pattern(owners.graph, holding.path, holding.entry);
    holding.holder.detail = pattern.detail;
    holding.advice =
        fmt::format(fmt::runtime(pattern.advice), container_in_words(owners, holding.path, named));
}

Holding find_holder(const Ownership& owners, NodeId example, NodeId entry, std::span<const NodeId> peers) {
    Holding holding;
    holding.entry = entry;
    holding.path = owners.forest.path_to(example);
    start_at_dying_frame(owners.graph, holding.path);
    const std::size_t hidden = find_hidden_reference(owners.graph, holding.path, entry);
    holding.holder.kind = owners.forest.kind(example);
    if (holding.holder.kind == HolderKind::cycle) {
        describe_cycle(owners, holding);
    } else if (holding.holder.kind != HolderKind::python) {
        holding.holder.kind = kind_of_unowned(owners, peers);
        // Whatever keeps the block, its reference is one that Python cannot see.
        if (holding.holder.kind == HolderKind::unknown && hidden != 0 && !owners.graph.truncated)
            holding.holder.kind = HolderKind::native;
        describe_unowned(owners, holding);
    }
    holding.holder.path = path_in_words(owners.graph, owners.info, holding.path);

    if (hidden != 0 && holding.holder.kind == HolderKind::python) {
        holding.holder.kind = HolderKind::native;
        holding.holder.detail = "by a reference that Python cannot see";
        holding.advice =
            "drop or reset the last Python object on the path before the native ones; gc.collect() will not "
            "help";
    }
    if (holding.holder.kind == HolderKind::native && is_behind_hook(owners.graph, holding.path)) {
        holding.advice =
            "a hook that PyTorch keeps in C++ refers to it: call remove() on the hook's handle, or its "
            "owner's destroy() or close(); gc.collect() will not help";
    }
    if (hidden != 0 && holding.holder.kind == HolderKind::native)
        holding.owner_site = owners.graph.nodes[holding.path[hidden - 1].target].site;
    if (holding.holder.kind == HolderKind::python) advise_by_pattern(owners, entry, holding);
    if (hidden == 0 && !is_behind_hook(owners.graph, holding.path)) describe_chain(owners, peers, holding);
    return holding;
}

void add_other_holders(const Ownership& owners, Holding& holding) {
    const Graph& graph = owners.graph;
    const auto first = std::ranges::find(holding.path, holding.entry, &Arc::target);
    if (holding.holder.kind != HolderKind::python || first == holding.path.end() ||
        first == holding.path.begin())
        return;
    std::set<NodeId> inside;
    for (auto arc = first; arc != holding.path.end(); ++arc) inside.insert(arc->target);

    // Views of one storage each keep all of it.
    const NodeId example = holding.path.back().target;
    const NodeId data = graph.kind(example) == Kind::tensor ? graph.follow(example, Edge::storage) : 0;
    const NodeId target = data != 0 ? data : example;

    if (!owners.is_shared[target] &&
        std::ranges::none_of(inside, [&](NodeId node) { return owners.is_shared[node]; }))
        return;

    // A container lets go of all its elements at once, and anything else of one attribute.
    std::vector<bool> is_emptied(graph.end());
    std::set<std::pair<NodeId, NodeId>> cuts;
    std::vector<bool> is_cut_at(graph.end());
    const auto cut = [&](NodeId source, const Arc& arc) {
        (arc.is_element() ? is_emptied : is_cut_at)[source] = true;
        cuts.emplace(source, arc.target);
    };
    const auto is_left = [&](NodeId source, const Arc& arc) {
        return arc.is_certain() && !(is_emptied[source] && arc.is_element()) &&
               !(is_cut_at[source] && cuts.contains({source, arc.target}));
    };
    cut((first - 1)->target, *first);
    while (holding.other_paths.size() < max_other_holders) {
        Forest rest(graph);
        rest.grow_from(owners.roots, is_left);
        if (!rest.has(target) || rest.parent(target) == 0) return;
        if (std::ranges::find(owners.roots.agents, rest.top(target)) != owners.roots.agents.end()) return;
        const Path& path = holding.other_paths.emplace_back(rest.path_to(target));
        holding.holder.other_paths.push_back(path_in_words(graph, owners.info, path));
        const std::size_t at = find_cut(owners, path, inside);
        cut(path[at - 1].target, path[at]);
    }
}

}  // namespace stepleak::analyzer
