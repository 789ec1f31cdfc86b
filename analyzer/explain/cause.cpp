// Turns a pile into a cause: its holder, its objects, the site to blame and the words for all that.
#include "explain/cause.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_set>

#include "explain/contents.hpp"
#include "explain/holder.hpp"
#include "render/words.hpp"

namespace stepleak::analyzer {
namespace {

// The site that made the ownerless objects. Python reuses dead tuples and lists without its allocator, so a
// small one often lies in another site's block: the larger containers inside them have a vote too.
void put_origin_first(const Ownership& owners, const Pile& pile, std::span<const Growth> growths,
                      Cause& cause) {
    const Graph& graph = owners.graph;
    std::unordered_set<NodeId> voters;
    std::map<SiteId, double> votes;
    for (const NodeId node : pile.nodes) {
        const NodeId parent = owners.forest.parent(node);
        const bool is_inner = voters.contains(parent) && graph.kind(parent) == Kind::sequence &&
                              graph.kind(node) == Kind::sequence;
        if (parent != 0 && !is_inner) continue;
        voters.insert(node);
        votes[graph.nodes[node].site] += graph.nodes[node].bytes();
    }
    const auto first = std::ranges::max_element(
        cause.growths, {}, [&](std::size_t growth) { return votes[growths[growth].site]; });
    cause.first_is_cause = votes[growths[*first].site] > 0;
    std::iter_swap(cause.growths.begin(), first);
}

void add_types_on_path(const Graph& graph, const Path& path, std::vector<ObjectGrowth>& objects) {
    std::unordered_set<TypeId> seen;
    for (const Arc& arc : path) {
        const Node& node = graph.nodes[arc.target];
        if (node.has(NodeFlag::root) || graph.is_block(arc.target) || arc.kind() == Edge::attributes ||
            !seen.insert(node.type).second)
            continue;
        std::string name = graph.type_name(node.type);
        if (std::ranges::find(objects, name, &ObjectGrowth::type) == objects.end())
            objects.push_back({std::move(name), 0, 0, {}});
    }
}

bool is_agents(const Graph& graph, NodeId id) {
    const Node& node = graph.nodes[id];
    return graph.names[node.has(NodeFlag::root) ? node.origin : node.name].starts_with(
        format::graph::agent_prefix);
}

// How many steps or trials it takes to gain a whole number of objects.
double period_of(double per_unit) {
    constexpr double most_objects = 4;
    constexpr double tolerance = 0.1;
    if (per_unit <= 0 || per_unit >= 1) return 1;
    for (double objects = 1;; ++objects) {
        const double period = std::round(objects / per_unit);
        if (std::abs(period * per_unit / objects - 1) <= tolerance || objects == most_objects) return period;
    }
}

std::string period_in_words(double period, Unit unit) {
    return period == 1 ? fmt::format("per {}", name_of(unit))
                       : "every " + count_in_words(period, name_of(unit));
}

// "80 DTensorSpec" or "2.4 Tensor"
std::string amount(double count, std::string_view type) {
    constexpr double near_whole = 0.1;
    type.remove_prefix(type.find_last_of(".:") + 1);
    const bool is_whole = count >= 10 || (count >= 0.5 && std::abs(count - std::round(count)) < near_whole);
    if (type == "bytes") type = is_whole && count < 1.5 ? "bytes object" : "bytes objects";
    if (is_whole) return fmt::format("{:.0f} {}", count, type);
    return fmt::format("{:.2g} {}", count, type);
}

double gained_in(double period, const ObjectGrowth& object) {
    const double count = object.per_unit * period;
    return object.per_unit < 1 ? std::max(std::round(count), 1.0) : count;
}

std::string object_in_words(const ObjectGrowth& object, double period) {
    const std::string words = amount(gained_in(period, object), object.type);
    return object.tensor ? fmt::format("{} ({})", words, tensor_in_words(*object.tensor)) : words;
}

// The last Python object on the path: what keeps the memory where no object is gained.
NodeId last_object(const Graph& graph, const Path& path) {
    const auto arc = std::find_if(path.rbegin(), path.rend(),
                                  [&](const Arc& step) { return !graph.is_block(step.target); });
    return arc != path.rend() ? arc->target : 0;
}

// The outermost gained instance of a class that the example is a part of, such as a parameter's model.
const ObjectGrowth* find_whole(const Graph& graph, const Contents& contents, const Path& path) {
    const auto entry = std::ranges::find(path, contents.example_entry, &Arc::target);
    for (const Arc& arc : std::span(entry, path.end())) {
        const TypeId type = graph.nodes[arc.target].type;
        if (graph.types[type].module == 0 || graph.kind(arc.target) == Kind::tensor ||
            type == graph.nodes[contents.example].type)
            continue;
        const auto whole = std::ranges::find(contents.objects, graph.type_name(type), &ObjectGrowth::type);
        if (whole != contents.objects.end() && whole->per_unit > 0) return &*whole;
    }
    return nullptr;
}

bool gains_objects(const Graph& graph, const Contents& contents) {
    return !contents.objects.empty() && contents.objects.front().per_unit > 0 &&
           !graph.is_block(contents.example);
}

std::string summarise(const Ownership& owners, const Contents& contents, const Holding& holding, Unit unit) {
    const Graph& graph = owners.graph;
    const auto short_name = [&](NodeId node) { return graph.short_type_name(graph.nodes[node].type); };
    const NodeId top = holding.path.front().target;
    const NodeId keeper = last_object(graph, holding.path);
    if (keeper == 0) return holding.holder.kind == HolderKind::lost ? "Native memory is never freed" : "";
    if (!gains_objects(graph, contents)) {
        return fmt::format("One {} keeps more memory in each {}", short_name(keeper), name_of(unit));
    }

    const double period = period_of(contents.objects.front().per_unit);
    const std::string kept = object_in_words(contents.objects.front(), period);
    const std::string per_unit = period_in_words(period, unit);
    const bool is_top_itself = graph.nodes[top].type == graph.nodes[contents.example].type;
    if (holding.holder.kind == HolderKind::cycle && !is_top_itself) {
        return fmt::format("Each {} waits in a reference cycle, which keeps {} {}", short_name(top), kept,
                           per_unit);
    }
    if (holding.holder.kind == HolderKind::lost && !graph.is_block(top) && !is_top_itself) {
        return fmt::format("Ownerless {} objects keep {} {}", short_name(top), kept, per_unit);
    }
    if (const ObjectGrowth* whole = find_whole(graph, contents, holding.path)) {
        const double longer = std::max(period, period_of(whole->per_unit));
        return fmt::format("Keeps {} {}, with {}", object_in_words(*whole, longer),
                           period_in_words(longer, unit), object_in_words(contents.objects.front(), longer));
    }
    return fmt::format("Keeps {} {}", kept, per_unit);
}

bool is_array(const Graph& graph, NodeId node) { return node != 0 && graph.has_type(node, "numpy.ndarray"); }

// Whether one Python object has all the entries, or is the only one.
bool has_one_keeper(const Ownership& owners, const Pile& pile) {
    const auto keeper_of = [&](NodeId node) {
        while (node != 0 && owners.graph.is_block(node)) node = owners.forest.parent(node);
        return node;
    };
    const NodeId first = keeper_of(pile.entries.front());
    return std::ranges::all_of(pile.entries, [&](NodeId entry) { return keeper_of(entry) == first; });
}

// The two ways in which a tensor keeps far more than it shows.
void explain_tensor(const Ownership& owners, const Tensors& tensors, const Pile& pile,
                    const Contents& contents, const Holding& holding, Unit unit, Cause& cause) {
    constexpr double much = 0.25;
    const NodeId keeper = last_object(owners.graph, holding.path);
    if (owners.graph.kind(keeper) != Kind::tensor) return;
    if (contents.autograd_share >= much) {
        const std::string gain =
            fmt::format("{} per {}", amount(contents.autograd_nodes, "nodes"), name_of(unit));
        if (keeper == contents.example && gains_objects(owners.graph, contents)) {
            cause.summary += ", each pinning its autograd graph";
        } else if (has_one_keeper(owners, pile)) {
            cause.summary = "One tensor pins an autograd graph that gains " + gain;
        } else {
            cause.summary = "Tensors pin autograd graphs that gain " + gain;
        }
        if (has_plain_holder(holding))
            cause.advice = "keep tensor.detach() or tensor.item(), not a tensor that has a grad_fn";
    } else if (const std::int64_t pinned = tensors.pinned_bytes(keeper);
               pinned != 0 && keeper == contents.example && tensors.model_of(keeper) == 0) {
        cause.summary += fmt::format(", each a view that pins a storage of {}",
                                     size_in_words(static_cast<double>(pinned)));
        if (has_plain_holder(holding))
            cause.advice = "keep view.clone(), which lets the rest of the storage go";
    }
}

// The only array that a NumPy array points to is its base. Shapes are not recorded, so the view may be all of
// it.
void explain_array(const Ownership& owners, const Holding& holding, Cause& cause) {
    const NodeId keeper = last_object(owners.graph, holding.path);
    const auto is_own_base = [&](const Arc& arc) {
        return is_array(owners.graph, arc.target) && owners.forest.parent(arc.target) == keeper;
    };
    if (!is_array(owners.graph, keeper)) return;
    if (!is_array(owners.graph, owners.forest.parent(keeper)) &&
        std::ranges::none_of(owners.graph.arcs_of(keeper), is_own_base))
        return;
    cause.summary += ", through views that pin their base arrays";
    if (has_plain_holder(holding))
        cause.advice = "if the view is a small part, keep view.copy(); otherwise " + cause.advice;
}

// Unlike a list, a tensor or an array cannot be added to.
void explain_rebuilding(const Ownership& owners, const Contents& contents, const Holding& holding,
                        Cause& cause) {
    const NodeId keeper = last_object(owners.graph, holding.path);
    if (gains_objects(owners.graph, contents) || !has_plain_holder(holding)) return;
    if (owners.graph.kind(keeper) != Kind::tensor && !is_array(owners.graph, keeper)) return;
    cause.advice =
        "this line makes it anew and larger, as concatenating does: write the parts out, or keep only the "
        "latest; if its size is meant to rise for a while, run past that";
}

// Each entry is a variable of a call of its own.
void explain_calls(const Ownership& owners, const Pile& pile, const Contents& contents, Holding& holding) {
    if (!has_plain_holder(holding) || !gains_objects(owners.graph, contents)) return;
    bool has_several_frames = false;
    for (const NodeId entry : pile.entries) {
        const NodeId frame = owners.forest.parent(entry);
        if (frame == 0 || owners.graph.kind(frame) != Kind::running_frame) return;
        has_several_frames |= frame != owners.forest.parent(pile.entries.front());
    }
    if (!has_several_frames) return;
    holding.holder.detail = "in calls that have not returned";
    holding.advice =
        "let the threads that run this function end, or replace its recursion with a loop; "
        "gc.collect() will not help";
}

}  // namespace

DescribedPile describe_pile(const Ownership& owners, const Tensors& tensors, const Ages& ages,
                            const Pile& pile, std::span<const Growth> growths, bool wants_other_holders) {
    const Unit unit = growths[pile.growths.front()].unit;
    const Contents contents = find_contents(owners, tensors, ages, pile, growths);
    Holding holding = find_holder(owners, contents.example, contents.example_entry, pile.entries);
    // Where no object is gained, it is the last one that fills up.
    if (has_plain_holder(holding) && !gains_objects(owners.graph, contents))
        advise_by_pattern(owners, last_object(owners.graph, holding.path), holding);
    explain_calls(owners, pile, contents, holding);
    if (wants_other_holders) add_other_holders(owners, holding);

    DescribedPile described;
    described.is_agents = std::ranges::any_of(
        holding.path, [&](const Arc& arc) { return is_agents(owners.graph, arc.target); });
    described.entry = contents.example_entry;
    const bool starts_at_object = !owners.graph.is_block(contents.example_entry);
    described.is_anonymous = last_object(owners.graph, holding.path) == 0;
    for (const Path& path : holding.other_paths) {
        for (std::size_t i = 1; i < path.size(); ++i) {
            if (path[i].is_element()) described.other_holders.push_back(path[i - 1].target);
        }
    }

    Cause& cause = described.cause;
    cause.growths = pile.growths;
    cause.objects = contents.objects;
    add_types_on_path(owners.graph, holding.path, cause.objects);
    if (owners.forest.parent(described.entry) == 0 && starts_at_object &&
        holding.holder.kind != HolderKind::cycle)
        put_origin_first(owners, pile, growths, cause);
    cause.summary = summarise(owners, contents, holding, unit);
    cause.advice = holding.advice;
    explain_rebuilding(owners, contents, holding, cause);
    explain_tensor(owners, tensors, pile, contents, holding, unit, cause);
    explain_array(owners, holding, cause);
    cause.owner_site = holding.owner_site;
    cause.holder = std::move(holding.holder);
    return described;
}

}  // namespace stepleak::analyzer
