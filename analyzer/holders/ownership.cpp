#include "holders/ownership.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "holders/borrowing.hpp"
#include "holders/path.hpp"
#include "symbols/user_code.hpp"

namespace stepleak::analyzer {
namespace {

// The groups of chosen nodes that all reach each other. Pointers count as arcs if `with_pointers`.
// This is Tarjan's algorithm, with a stack of its own: a chain may have millions of links.
class Components {
public:
    Components(const Graph& graph, const std::vector<bool>& chosen, bool with_pointers)
        : graph_(graph), chosen_(chosen), with_pointers_(with_pointers) {
        for (NodeId node = 1; node < graph.end(); ++node) {
            if (chosen[node] && order_[node] == 0) search_from(node);
        }
    }

    // The groups that no other leads to. Every chosen node can be reached from one of them.
    [[nodiscard]] std::vector<std::vector<NodeId>> sources() const {
        std::vector<bool> is_entered(graph_.end());
        for (const NodeId node : finished_) {
            for (const Arc& arc : graph_.arcs_of(node)) {
                if (counts(arc) && leader_[arc.target] != leader_[node])
                    is_entered[leader_[arc.target]] = true;
            }
        }
        std::vector<std::vector<NodeId>> found;
        NodeId leader = 0;
        for (const NodeId node : finished_) {
            if (is_entered[leader_[node]]) continue;
            if (leader_[node] != leader) found.emplace_back();
            leader = leader_[node];
            found.back().push_back(node);
        }
        return found;
    }

private:
    struct Visit {
        NodeId node;
        std::uint32_t next_arc;
    };

    [[nodiscard]] bool counts(const Arc& arc) const {
        return chosen_[arc.target] && (with_pointers_ || arc.is_certain());
    }

    void enter(NodeId node) {
        order_[node] = low_[node] = ++entered_;
        open_.push_back(node);
        path_.push_back({node, 0});
    }

    void leave(NodeId node) {
        path_.pop_back();
        if (!path_.empty()) low_[path_.back().node] = std::min(low_[path_.back().node], low_[node]);
        while (low_[node] == order_[node] && leader_[node] == 0) {
            leader_[open_.back()] = node;
            finished_.push_back(open_.back());
            open_.pop_back();
        }
    }

    void search_from(NodeId start) {
        for (enter(start); !path_.empty();) {
            const NodeId node = path_.back().node;
            const auto arcs = graph_.arcs_of(node);
            if (path_.back().next_arc == arcs.size()) {
                leave(node);
                continue;
            }
            const Arc& arc = arcs[path_.back().next_arc++];
            if (!counts(arc) || leader_[arc.target] != 0) continue;
            if (order_[arc.target] == 0) {
                enter(arc.target);
            } else {
                low_[node] = std::min(low_[node], order_[arc.target]);
            }
        }
    }

    const Graph& graph_;
    const std::vector<bool>& chosen_;
    bool with_pointers_;
    std::uint32_t entered_ = 0;
    std::vector<std::uint32_t> order_ = std::vector<std::uint32_t>(graph_.end());
    std::vector<std::uint32_t> low_ = order_;
    std::vector<NodeId> leader_ = order_;  // Of its component, once that is finished.
    std::vector<NodeId> finished_;         // Component by component.
    std::vector<NodeId> open_;
    std::vector<Visit> path_;
};

// A path from the user's code wins if it is at most this much longer: three attributes, each with its dict.
constexpr int max_extra_arcs_of_users = 6;

bool is_certain(NodeId /*source*/, const Arc& arc) { return arc.is_certain(); }
bool is_any(NodeId /*source*/, const Arc& /*arc*/) { return true; }

// No pointer takes data from the tensor or container that is known to own it.
Forest::Filter plausible_arcs(const Graph& graph) {
    std::vector<bool> is_owned(graph.end());
    for (const Arc& arc : graph.arcs) {
        if (arc.kind() == Edge::storage) is_owned[arc.target] = true;
    }
    return [is_owned = std::move(is_owned)](NodeId /*source*/, const Arc& arc) {
        return arc.is_certain() || !is_owned[arc.target];
    };
}

bool is_class_or_function(const Graph& graph, NodeId node) {
    static const auto wrappers = rules_for(Sign::function_wrapper);
    const auto wraps = [&](const Rule* rule) { return graph.has_type(node, rule->patterns[0]); };
    return graph.kind(node) == Kind::type || graph.kind(node) == Kind::function ||
           std::ranges::any_of(wrappers, wraps);
}

// A global names an object better than a C module's state does, and a class better than any one instance.
bool has_better_path(const Graph& graph, const Forest& forest, const Roots& roots, NodeId source,
                     const Arc& arc) {
    if (arc.kind() == Edge::reference)
        return roots.is_global[arc.target] && graph.kind(source) == Kind::module;
    static const auto of_classes = rules_for(Sign::class_attribute);
    const auto matches = [&](const Rule* rule) {
        return graph.name_of(arc) == rule->patterns[0] &&
               graph.type_name(graph.nodes[arc.target].type) == rule->patterns[1];
    };
    if (std::ranges::none_of(of_classes, matches)) return false;
    const NodeId owner = graph.kind(source) == Kind::mapping ? forest.parent(source) : source;
    return owner != 0 && graph.kind(owner) == Kind::object;
}

// The member that a reader would name a group by, and the same one in every group of that form: an instance
// of a class, with the most references from the others.
NodeId choose_top(const Graph& graph, const std::vector<NodeId>& members) {
    if (members.size() == 1) return members.front();
    std::unordered_map<NodeId, int> referrers;
    for (const NodeId node : members) {
        for (const Arc& arc : graph.arcs_of(node)) ++referrers[arc.target];
    }
    const auto rank = [&](NodeId node) {
        const Kind kind = graph.kind(node);
        const GraphType& type = graph.types[graph.nodes[node].type];
        const bool is_instance =
            type.module != 0 && (kind == Kind::object || kind == Kind::model || kind == Kind::tensor);
        return std::tuple(kind != Kind::block,
                          kind == Kind::block && graph.nodes[node].has(NodeFlag::pointed_at),
                          graph.nodes[node].has(NodeFlag::unaccounted), is_instance,
                          !graph.is_plain(graph.nodes[node].type), referrers[node],
                          std::string_view(graph.names[type.name]));
    };
    return *std::ranges::max_element(members, {}, rank);
}

// Objects that only other such objects refer to: the collector would free them.
std::vector<bool> find_garbage(const Graph& graph, const Forest& forest) {
    Forest held(graph);
    for (NodeId node = 1; node < graph.end(); ++node) {
        if (!forest.has(node) && graph.nodes[node].has(NodeFlag::unaccounted))
            held.add_tree(node, HolderKind::native);
    }
    held.extend(
        0, [&](NodeId /*source*/, const Arc& arc) { return arc.is_certain() && !forest.has(arc.target); });
    std::vector<bool> garbage(graph.end());
    for (NodeId node = 1; node < graph.end(); ++node) {
        garbage[node] = !forest.has(node) && !held.has(node) && !graph.is_block(node);
    }
    return garbage;
}

void place_garbage(const Graph& graph, Forest& forest) {
    const std::size_t first = forest.order().size();
    for (const auto& members : Components(graph, find_garbage(graph, forest), false).sources())
        forest.add_tree(choose_top(graph, members), HolderKind::cycle);
    forest.extend(first, is_certain);
}

// Freed memory is full of stale pointers, so only one in static data is trusted over an owner in the graph.
void place_static_data(const Graph& graph, Forest& forest, const Forest::Filter& passes) {
    const std::size_t first = forest.order().size();
    for (NodeId id = 1; id < graph.end(); ++id) {
        if (graph.nodes[id].has(NodeFlag::pointed_at) && graph.nodes[id].origin != 0)
            forest.add_tree(id, HolderKind::native);
    }
    forest.extend(first, passes);
}

// The search's pointers to groups of nodes that only hold each other. The more members a group has, the
// likelier is a stale pointer to one. An owner of many like groups points to the same member of each.
class PointersToGroups {
public:
    explicit PointersToGroups(const Graph& graph) : graph_(graph) {}

    void add(NodeId top, const std::vector<NodeId>& members) {
        if (members.size() == 1) return;
        Likes& likes = likes_[form_of(top)];
        ++likes.groups;
        for (const NodeId node : members) likes.pointed_to[form_of(node)] += is_pointed_to(node) ? 1 : 0;
    }

    [[nodiscard]] bool has_owner(NodeId top, const std::vector<NodeId>& members) const {
        constexpr std::size_t many = 8;
        const Likes* likes = members.size() > 1 ? &likes_.at(form_of(top)) : nullptr;
        return std::ranges::any_of(members, [&](NodeId node) {
            return is_pointed_to(node) &&
                   (likes == nullptr || likes->groups < many ||
                    likes->pointed_to.at(form_of(node)) >= likes->groups - likes->groups / many);
        });
    }

private:
    using Form = std::pair<TypeId, SiteId>;

    struct Likes {
        std::size_t groups = 0;
        std::map<Form, std::size_t> pointed_to;
    };

    [[nodiscard]] Form form_of(NodeId node) const {
        return {graph_.nodes[node].type, graph_.nodes[node].site};
    }

    [[nodiscard]] bool is_pointed_to(NodeId node) const {
        return graph_.nodes[node].has(NodeFlag::pointed_at) || graph_.nodes[node].has(NodeFlag::pointed_into);
    }

    const Graph& graph_;
    std::map<Form, Likes> likes_;
};

HolderKind kind_of_unowned(const Graph& graph, NodeId top, bool has_owner) {
    if (graph.truncated) return HolderKind::unknown;
    if (!graph.searched) return graph.is_block(top) ? HolderKind::unknown : HolderKind::native;
    return has_owner ? HolderKind::native : HolderKind::lost;
}

void place_rest(const Graph& graph, Forest& forest) {
    std::vector<bool> rest(graph.end());
    for (NodeId node = 1; node < graph.end(); ++node) rest[node] = !forest.has(node);
    const std::size_t first = forest.order().size();
    const auto groups = Components(graph, rest, true).sources();
    std::vector<NodeId> tops;
    PointersToGroups pointers(graph);
    for (const auto& members : groups) pointers.add(tops.emplace_back(choose_top(graph, members)), members);
    for (std::size_t group = 0; group < groups.size(); ++group) {
        const NodeId top = tops[group];
        forest.add_tree(top, kind_of_unowned(graph, top, pointers.has_owner(top, groups[group])));
    }
    forest.extend(first, is_certain);
    forest.extend(first, is_any);
}

Roots find_roots(const Graph& graph, const ProcessInfo& info) {
    Roots roots;
    for (const bool wants_modules : {true, false}) {
        for (NodeId id = graph.end() - 1; id > 0; --id) {
            const Node& node = graph.nodes[id];
            if (!node.has(NodeFlag::root) || (graph.kind(id) == Kind::module) != wants_modules) continue;
            if (wants_modules) roots.modules.emplace(graph.names[node.name], id);
            const bool is_users =
                graph.names[node.name] == "__main__" || is_user_file(info, graph.names[node.origin]);
            const bool is_agents = graph.names[node.origin].starts_with(format::graph::agent_prefix);
            const bool is_handlers = graph.kind(id) == Kind::handlers && node.name != 0;
            auto& others = is_handlers ? roots.handlers : roots.libraries;
            (is_users ? roots.users : is_agents ? roots.agents : others).push_back(id);
        }
    }
    roots.is_imported.resize(graph.end());
    roots.is_global.resize(graph.end());
    for (const NodeId root : roots.libraries) {
        if (graph.kind(root) != Kind::module) continue;
        for (const Arc& arc : graph.arcs_of(graph.follow(root, Edge::attributes))) {
            roots.is_imported[arc.target] = is_class_or_function(graph, arc.target);
            if (arc.kind() == Edge::attribute) roots.is_global[arc.target] = true;
        }
    }
    return roots;
}

Forest find_owners(const Graph& graph, const Roots& roots, const std::vector<bool>& is_shared) {
    Forest forest(graph);
    const Borrowing borrowing(graph);
    forest.add_roots(roots, [&](NodeId source, const Arc& arc) {
        return arc.is_certain() &&
               !(is_shared[arc.target] && borrowing.is_borrowed(source, arc, forest.latest_birth(source)));
    });
    // No root may lead to the container, and then the borrower is the holder.
    forest.extend(0, [&](NodeId source, const Arc& arc) {
        return arc.is_certain() && !has_better_path(graph, forest, roots, source, arc);
    });
    if (!graph.truncated) place_garbage(graph, forest);
    const Forest::Filter is_plausible = plausible_arcs(graph);
    const Forest::Filter is_usual = [&](NodeId source, const Arc& arc) {
        return !arc.is_stray() && is_plausible(source, arc);
    };
    forest.extend(0, is_usual);
    place_static_data(graph, forest, is_usual);
    forest.extend(0, is_plausible);
    place_rest(graph, forest);
    return forest;
}

std::vector<bool> find_shared(const Graph& graph) {
    std::vector<bool> is_held(graph.end());
    std::vector<bool> is_shared(graph.end());
    for (const Arc& arc : graph.arcs) {
        if (!arc.is_certain()) continue;
        is_shared[arc.target] = is_held[arc.target];
        is_held[arc.target] = true;
    }
    return is_shared;
}

}  // namespace

void Forest::add_tree(NodeId top, HolderKind kind) {
    if (has(top)) return;
    places_[top] = {0, top, 0, kind};
    order_.push_back(top);
}

void Forest::place_children(NodeId node, const Filter& passes) {
    for (const Arc& arc : graph_.arcs_of(node)) {
        if (has(arc.target) || !passes(node, arc)) continue;
        places_[arc.target] = {node, places_[node].top, arc.label, places_[node].kind,
                               std::max(places_[node].latest_birth, graph_.nodes[arc.target].birth)};
        order_.push_back(arc.target);
    }
}

void Forest::extend(std::size_t first, const Filter& passes) {
    for (std::size_t next = first; next < order_.size(); ++next) place_children(order_[next], passes);
}

void Forest::add_roots(const Roots& roots, const Filter& passes) {
    std::size_t next = order_.size();
    const Filter is_direct = [&](NodeId source, const Arc& arc) {
        return passes(source, arc) && !has_better_path(graph_, *this, roots, source, arc);
    };
    const Filter stays_with_user = [&](NodeId source, const Arc& arc) {
        return !roots.is_imported[arc.target] && is_direct(source, arc);
    };
    for (const NodeId root : roots.users) add_tree(root, HolderKind::python);
    for (int level = 0; level < max_extra_arcs_of_users; ++level) {
        for (const std::size_t end = order_.size(); next < end; ++next)
            place_children(order_[next], stays_with_user);
    }
    for (const NodeId root : roots.libraries) add_tree(root, HolderKind::python);
    extend(next, is_direct);
    for (const auto* last_resort : {&roots.handlers, &roots.agents}) {
        next = order_.size();
        for (const NodeId root : *last_resort) add_tree(root, HolderKind::python);
        extend(next, passes);
    }
}

Path Forest::path_to(NodeId node) const {
    Path path;
    for (; node != 0; node = parent(node)) path.push_back(arc_to(node));
    std::ranges::reverse(path);
    return path;
}

Ownership::Ownership(Graph loaded, const ProcessInfo& process_info)
    : info(process_info),
      graph(std::move(loaded)),
      roots(find_roots(graph, info)),
      is_shared(find_shared(graph)),
      forest(find_owners(graph, roots, is_shared)),
      signatures(path_signatures(graph, forest)) {}

Path find_cycle(const Graph& graph, const Forest& forest, NodeId top) {
    const bool needs_certain = forest.kind(top) == HolderKind::cycle;
    for (const NodeId node : forest.order()) {
        if (forest.top(node) != top) continue;
        for (const Arc& arc : graph.arcs_of(node)) {
            if (arc.target != top || (needs_certain && !arc.is_certain())) continue;
            Path cycle = forest.path_to(node);
            cycle.erase(cycle.begin());
            cycle.push_back(arc);
            return cycle;
        }
    }
    return {};
}

}  // namespace stepleak::analyzer
