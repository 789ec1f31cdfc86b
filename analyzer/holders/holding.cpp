#include "holders/holding.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "holders/handle.hpp"
#include "holders/path.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_other_holders = 4;

// Native code that keeps objects points to each. If so many have no pointer, those to the rest are stale. A
// heap that was in use before an attaching is full of those, and static data is not.
double fewest_lost_of(double all, bool is_in_static_data) {
    return is_in_static_data ? all / 3 : std::min(all / 3, std::max(all / 8, 4.0));
}

// Whether a later node of the path has the type of the one that `head` leads to, as in a chain.
bool type_repeats_later_in_path(const Graph& graph, const Path& path, Path::const_iterator head) {
    const TypeId type = graph.nodes[head->target].type;
    return std::any_of(head + 1, path.end(),
                       [&](const Arc& arc) { return graph.nodes[arc.target].type == type; });
}

HolderKind kind_of_unowned(const Ownership& owners, NodeId entry, std::span<const NodeId> peers) {
    std::map<HolderKind, double> counts;
    double all = 0;
    for (const NodeId peer : peers) {
        // An object's parts that no traced block leads to are entries too, and say nothing about it.
        if (owners.graph.nodes[peer].type != owners.graph.nodes[entry].type) continue;
        ++counts[owners.forest.kind(peer)];
        ++all;
    }
    const bool is_in_static_data = owners.graph.nodes[owners.forest.top(entry)].origin != 0;
    if (all > 0 && counts[HolderKind::lost] >= fewest_lost_of(all, is_in_static_data))
        return HolderKind::lost;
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

Hold native_hold(const Graph& graph, const Path& path) {
    const Node& top = graph.nodes[path.front().target];
    if (top.has(NodeFlag::pointed_at) && top.origin != 0)
        return top.is_origin_doubtful ? Hold::static_data_to_newest : Hold::static_data;
    if (top.has(NodeFlag::pointed_at) || top.has(NodeFlag::pointed_into)) return Hold::native_pointer;
    const auto is_block = [&](const Arc& arc) { return graph.is_block(arc.target); };
    return std::ranges::all_of(path, is_block) ? Hold::native_blocks : Hold::unaccounted_references;
}

void describe_unowned(const Ownership& owners, Holding& holding) {
    const Graph& graph = owners.graph;
    const NodeId top = holding.path.front().target;
    Holder& holder = holding.holder;
    if (holder.kind == HolderKind::native) {
        holder.hold = native_hold(graph, holding.path);
        holder.library = graph.names[graph.nodes[top].origin];
    } else if (holder.kind == HolderKind::lost && find_cycle(graph, owners.forest, top).size() > 2) {
        holder.hold = Hold::lost_cycle;
    } else if (holder.kind == HolderKind::lost) {
        holder.hold = graph.is_block(top) ? Hold::lost_block : Hold::lost_object;
    }
}

void describe_cycle(const Ownership& owners, Holding& holding) {
    const NodeId top = holding.path.front().target;
    Path cycle = find_cycle(owners.graph, owners.forest, top);
    holding.path.insert(holding.path.begin() + 1, cycle.begin(), cycle.end());
    cycle.insert(cycle.begin(), Arc{top, 0});
    holding.holder.hold = Hold::cycle;
    holding.holder.cycle = spell_path(owners, cycle);
    holding.holder.handle = find_handle_on_cycle(owners, cycle);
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

// A chain of trials is too short to be folded. Its head is the only entry, and holds another of its type.
bool is_short_chain(const Graph& graph, const Holding& holding, std::span<const NodeId> peers) {
    const auto is_wrapper = [&](const Arc& arc) {
        return graph.kind(arc.target) == Kind::cell || graph.has_type(arc.target, "method");
    };
    const auto entry = std::ranges::find(holding.path, holding.entry, &Arc::target);
    const auto head = std::find_if_not(entry, holding.path.end(), is_wrapper);
    if (peers.size() != 1 || head == holding.path.end()) return false;
    return !graph.is_block(head->target) && !graph.is_plain(graph.nodes[head->target].type) &&
           graph.kind(head->target) != Kind::tensor && type_repeats_later_in_path(graph, holding.path, head);
}

// Links that are too long or too unlike to be folded are known by their ages: one site made them in turn.
bool has_links_of_many_ages(const Graph& graph, const Path& path) {
    constexpr std::size_t min_ages = 3;
    std::map<SiteId, std::set<std::uint32_t>> births;
    return std::ranges::any_of(path, [&](const Arc& arc) {
        const Node& node = graph.nodes[arc.target];
        births[node.site].insert(node.birth);
        return node.site != 0 && births[node.site].size() >= min_ages;
    });
}

// A chain has no container to empty, so it gets a remedy of its own.
void describe_chain(const Ownership& owners, std::span<const NodeId> peers, Holding& holding) {
    Holder& holder = holding.holder;
    if (!holder.is_plain_container() && holder.kind != HolderKind::native) return;
    const auto has = [&](PathStep::Kind kind) { return std::ranges::count(holder.path, PathStep{kind}) > 0; };
    const bool repeats = has(PathStep::Kind::repeats) || (has(PathStep::Kind::shortened) &&
                                                          has_links_of_many_ages(owners.graph, holding.path));
    if (!repeats && !is_short_chain(owners.graph, holding, peers)) return;
    if (holder.is_plain_container()) holder.hold = Hold::chain;
    holder.remedy = Hold::chain;
}

bool has_in_tables(const Graph& graph, NodeId node, std::string_view type) {
    const auto has_type = [&](const Arc& item) { return graph.has_type(item.target, type); };
    return std::ranges::any_of(graph.arcs_of(node), [&](const Arc& table) {
        return std::ranges::any_of(graph.arcs_of(table.target), has_type);
    });
}

bool matches(const Rule& rule, std::string_view pattern, const Graph& graph, const Arc& arc) {
    const NodeId node = arc.target;
    const auto is_named = [&](Kind kind) {
        return graph.kind(node) == kind && graph.names[graph.nodes[node].name] == pattern;
    };
    switch (rule.sign) {
        case Sign::path_type:
            if (pattern.ends_with('*'))
                return graph.type_name(graph.nodes[node].type)
                    .starts_with(pattern.substr(0, pattern.size() - 1));
            return (graph.has_type(node, pattern) || graph.type_name(graph.nodes[node].type) == pattern) &&
                   (rule.unless.empty() || !has_in_tables(graph, node, rule.unless));
        case Sign::path_attribute:
            return graph.name_of(arc).ends_with(pattern);
        case Sign::path_handlers:
            return is_named(Kind::handlers);
        case Sign::path_class:
            return is_named(Kind::type);
        case Sign::path_frame:
            return graph.kind(node) == Kind::frame;
        default:
            return false;
    }
}

// Each kind of step once, since a chain may have millions.
Path distinct_steps(const Graph& graph, std::span<const Arc> path) {
    std::set<std::tuple<TypeId, NameId, std::uint32_t>> seen;
    Path steps;
    for (const Arc& arc : path) {
        const Node& node = graph.nodes[arc.target];
        if (seen.emplace(node.type, node.name, arc.label).second) steps.push_back(arc);
    }
    return steps;
}

const Rule* match_steps(const Graph& graph, std::span<const Arc> path) {
    const Path steps = distinct_steps(graph, path);
    for (const Rule& rule : rules()) {
        const auto has = [&](std::string_view pattern) {
            return std::ranges::any_of(steps,
                                       [&](const Arc& arc) { return matches(rule, pattern, graph, arc); });
        };
        if ((has(rule.patterns[0]) || (!rule.patterns[1].empty() && has(rule.patterns[1]))) &&
            (rule.under.empty() || std::ranges::any_of(steps, [&](const Arc& arc) {
                 const Node& node = graph.nodes[arc.target];
                 return (node.has(NodeFlag::root) ? graph.names[node.name] : graph.type_name(node.type))
                     .starts_with(rule.under);
             })))
            return &rule;
    }
    return nullptr;
}

// The only tensor that a tensor's AutogradMeta owns is its gradient.
bool passes_through_gradient(const Graph& graph, const Path& path) {
    const auto name = [&](const Arc& arc) { return graph.type_name(graph.nodes[arc.target].type); };
    return std::ranges::adjacent_find(path, [&](const Arc& link, const Arc& owned) {
               return name(link) == "torch::autograd::AutogradMeta" && name(owned).ends_with("TensorImpl");
           }) != path.end();
}

// No name comes between the defaults and the entry, so the default value itself grows.
bool is_in_default_argument(const Graph& graph, const Path& path, NodeId entry) {
    std::string_view last_name;
    for (const Arc& arc : path) {
        if (!graph.name_of(arc).empty()) last_name = graph.name_of(arc);
        if (arc.target == entry) break;
    }
    return last_name == "__defaults__" || last_name == "__kwdefaults__";
}

// Whether handlers accumulate, alone or as a chain. Otherwise one was set once, and its contents grow.
bool gains_handlers(const Graph& graph, const Path& path, NodeId entry) {
    const auto handler = std::find_if(path.begin() + 1, path.end(), [&](const Arc& arc) {
        return arc.target == entry || graph.kind(arc.target) != Kind::sequence;
    });
    return handler == path.end() || handler->target == entry ||
           type_repeats_later_in_path(graph, path, handler);
}

}  // namespace

void describe_container(const Ownership& owners, NodeId container, Holding& holding) {
    const Path& path = holding.path;
    const auto last = std::ranges::find(path, container, &Arc::target);
    Holder& holder = holding.holder;
    holder.hold = holder.remedy = Hold::container;
    // An entry is added to the container, unless it is all that a variable has.
    const bool is_item = container == holding.entry && last != path.begin() && last != path.end() &&
                         last->kind() != Edge::attribute &&
                         owners.graph.kind((last - 1)->target) != Kind::cell;
    const auto end = last == path.end() || is_item ? last : last + 1;
    holder.handle = find_handle(owners, {path.begin(), end});
    // What lies above a container of the user's own is not what makes it grow.
    holder.rule = holder.remedy_rule =
        holder.handle.reach == Handle::Reach::own && is_item && !owners.graph.is_lru_cache((last - 1)->target)
            ? match_steps(owners.graph, {last, path.end()})
            : match_path(owners.graph, path, holding.entry);
    if (holder.rule != nullptr && holder.rule->is_container &&
        !(is_item && !owners.graph.name_of(*(last - 1)).empty() &&
          std::ranges::count(holder.rule->patterns, owners.graph.name_of(*(last - 1))) > 0))
        holder.rule = holder.remedy_rule = nullptr;
}

void describe_as_dropped(const Ownership& owners, NodeId entry, Holding& holding) {
    holding.entry = entry;
    holding.path = owners.forest.path_to(holding.path.back().target);
    holding.holder = {.kind = HolderKind::python, .path = spell_path(owners, holding.path)};
    describe_container(owners, entry, holding);
    holding.holder.hold = Hold::dropped_since;
}

Holding find_holder(const Ownership& owners, NodeId example, NodeId entry, std::span<const NodeId> peers) {
    Holding holding;
    Holder& holder = holding.holder;
    holding.entry = entry;
    holding.path = owners.forest.path_to(example);
    start_at_failed_frame(owners.graph, holding.path);
    const std::size_t hidden = find_hidden_reference(owners.graph, holding.path, entry);
    holder.kind = owners.forest.kind(example);
    if (holder.kind == HolderKind::cycle) {
        describe_cycle(owners, holding);
    } else if (holder.kind != HolderKind::python) {
        holder.kind = kind_of_unowned(owners, entry, peers);
        // Whatever keeps the block, its reference is one that Python cannot see.
        if (holder.kind == HolderKind::unknown && hidden != 0 && !owners.graph.truncated)
            holder.kind = HolderKind::native;
        describe_unowned(owners, holding);
    }
    holder.path = spell_path(owners, holding.path);
    if (hidden != 0 && holder.kind == HolderKind::python) {
        holder.kind = HolderKind::native;
        holder.hold = Hold::hidden_reference;
        holder.handle = find_handle(owners, {holding.path.begin(), holding.path.begin() + hidden});
    }
    holder.remedy = holder.hold;
    if (holder.kind == HolderKind::native && is_behind_hook(owners.graph, holding.path))
        holder.remedy_rule = rule_for(Sign::native_hook);
    if (hidden != 0 && holder.kind == HolderKind::native)
        holding.owner_site = owners.graph.nodes[holding.path[hidden - 1].target].site;
    if (holder.kind == HolderKind::python) describe_container(owners, entry, holding);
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
    while (holding.holder.other_paths.size() < max_other_holders) {
        Forest rest(graph);
        rest.add_roots(owners.roots, is_left);
        if (!rest.has(target) || rest.parent(target) == 0) return;
        if (std::ranges::find(owners.roots.agents, rest.top(target)) != owners.roots.agents.end()) return;
        const Path path = rest.path_to(target);
        for (std::size_t i = 1; i < path.size(); ++i) {
            if (path[i].is_element()) holding.other_containers.push_back(path[i - 1].target);
        }
        holding.holder.other_paths.push_back(spell_path(owners, path));
        const std::size_t at = find_cut(owners, path, inside);
        cut(path[at - 1].target, path[at]);
    }
}

const Rule* match_path(const Graph& graph, const Path& path, NodeId entry) {
    const Kind root = graph.kind(path.front().target);
    const bool skips_root =
        root == Kind::frame || (root == Kind::handlers && !gains_handlers(graph, path, entry));
    if (const Rule* rule = match_steps(graph, std::span(path).subspan(skips_root ? 1 : 0))) return rule;
    if (is_in_default_argument(graph, path, entry)) return rule_for(Sign::default_argument);
    // Whole tensors that pile up have their gradients too.
    return graph.is_block(entry) && passes_through_gradient(graph, path) ? rule_for(Sign::gradient) : nullptr;
}

bool start_at_failed_frame(const Graph& graph, Path& path) {
    if (path.size() < 3 || graph.names[graph.nodes[path.front().target].name] != "sys" ||
        !graph.name_of(path[2]).starts_with("last_"))
        return false;
    const auto is_frame = [&](const Arc& arc) { return graph.kind(arc.target) == Kind::frame; };
    const auto first = std::ranges::find_if(path, is_frame);
    if (first == path.end()) return false;
    path.erase(path.begin(), std::find_if_not(first, path.end(), is_frame) - 1);
    path.front().label = 0;
    return true;
}

}  // namespace stepleak::analyzer
