#include "holders/cause.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_set>

#include "holders/contents.hpp"
#include "holders/holding.hpp"
#include "holders/path.hpp"

namespace stepleak::analyzer {
namespace {

// The site that made the ownerless objects. Python reuses dead tuples and lists without its allocator, so a
// small one often lies in another site's block: the larger containers inside them count too.
void put_origin_first(const Ownership& owners, const Pile& pile, std::span<const Growth> growths,
                      Cause& cause) {
    const Graph& graph = owners.graph;
    std::unordered_set<NodeId> counted;
    std::map<SiteId, double> bytes;
    for (const NodeId node : pile.nodes) {
        const NodeId parent = owners.forest.parent(node);
        const bool is_inner = counted.contains(parent) && graph.kind(parent) == Kind::sequence &&
                              graph.kind(node) == Kind::sequence;
        if (parent != 0 && !is_inner) continue;
        counted.insert(node);
        bytes[graph.nodes[node].site] += graph.nodes[node].bytes();
    }
    const auto first = std::ranges::max_element(
        cause.growths, {}, [&](std::size_t growth) { return bytes[growths[growth].site]; });
    cause.first_is_cause = bytes[growths[*first].site] > 0;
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

// The last Python object on the path: what keeps the memory where no object is gained.
NodeId last_object(const Graph& graph, const Path& path) {
    const auto arc = std::find_if(path.rbegin(), path.rend(),
                                  [&](const Arc& step) { return !graph.is_block(step.target); });
    return arc != path.rend() ? arc->target : 0;
}

// The outermost gained instance of a class that the example is a part of, such as a parameter's model.
const Tally* find_whole(const Graph& graph, const PileContents& contents, const Path& path) {
    const auto entry = std::ranges::find(path, contents.example_entry, &Arc::target);
    for (const Arc& arc : std::span(entry, path.end())) {
        const TypeId type = graph.nodes[arc.target].type;
        if (graph.types[type].module == 0 || graph.kind(arc.target) == Kind::tensor ||
            type == graph.nodes[contents.example].type)
            continue;
        if (const auto whole = contents.tallies.find(graph.type_name(type)); whole != contents.tallies.end())
            return &whole->second;
    }
    return nullptr;
}

bool gains_objects(const Graph& graph, const PileContents& contents) {
    return !contents.objects.empty() && contents.objects.front().per_unit > 0 &&
           !graph.is_block(contents.example);
}

std::optional<Kept> find_kept(const Graph& graph, const PileContents& contents, const Holding& holding) {
    using Form = Kept::Form;
    const auto type_of = [&](NodeId node) { return graph.short_type_name(graph.nodes[node].type); };
    const HolderKind kind = holding.holder.kind;
    const NodeId top = holding.path.front().target;
    const NodeId keeper = last_object(graph, holding.path);
    if (keeper == 0) {
        // PyTorch's own classes say less than the tensors that they stand for.
        const std::string type = graph.type_name(graph.nodes[top].type);
        const auto tally = contents.tallies.find(type);
        if (tally != contents.tallies.end() && !type.starts_with("c10::") && !type.starts_with("torch::"))
            return Kept{Form::objects, "", tally->second};
        return std::nullopt;
    }
    if (!gains_objects(graph, contents)) return Kept{Form::one_object, type_of(keeper)};
    const Tally& object = contents.tallies.at(contents.objects.front().type);
    const bool is_top_itself = graph.nodes[top].type == graph.nodes[contents.example].type;
    if (kind == HolderKind::cycle && !is_top_itself)
        return Kept{Form::objects_in_cycle, type_of(top), object};
    if (kind == HolderKind::lost && !graph.is_block(top) && !is_top_itself)
        return Kept{Form::objects_of_lost, type_of(top), object};
    if (const Tally* whole = find_whole(graph, contents, holding.path))
        return Kept{Form::objects_in_whole, "", object, *whole};
    return Kept{Form::objects, "", object};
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

// The only array that a NumPy array points to is its base. How much of it the view shows is not recorded.
bool is_array_view_or_base(const Ownership& owners, NodeId node) {
    const auto is_own_base = [&](const Arc& arc) {
        return is_array(owners.graph, arc.target) && owners.forest.parent(arc.target) == node;
    };
    return is_array(owners.graph, node) && (is_array(owners.graph, owners.forest.parent(node)) ||
                                            std::ranges::any_of(owners.graph.arcs_of(node), is_own_base));
}

// A tensor or an array can keep far more than it shows. Returns the rule with the remedy, or null.
const Rule* find_pinned(const Ownership& owners, const Pile& pile, const PileContents& contents,
                        NodeId keeper, Kept& kept) {
    constexpr double min_autograd_share = 0.25;
    if (is_array_view_or_base(owners, keeper)) {
        kept.pins = Kept::Pins::base_array;
        return rule_for(Sign::array_view);
    }
    if (owners.graph.kind(keeper) != Kind::tensor) return nullptr;
    if (contents.autograd_share >= min_autograd_share) {
        kept.pinned = contents.autograd_nodes;
        if (keeper == contents.example && gains_objects(owners.graph, contents)) {
            kept.pins = Kept::Pins::autograd_graph;
        } else {
            kept.form = has_one_keeper(owners, pile) ? Kept::Form::graph_of_one_tensor
                                                     : Kept::Form::graphs_of_tensors;
        }
        return rule_for(Sign::autograd_graph);
    }
    kept.pinned = static_cast<double>(owners.tensors.pinned_bytes(keeper));
    if (kept.pinned == 0 || keeper != contents.example || owners.tensors.is_in_model(keeper)) return nullptr;
    kept.pins = Kept::Pins::storage;
    return rule_for(Sign::tensor_view);
}

// Recognises entries that are each a variable of a different running call.
void describe_unreturned_calls(const Ownership& owners, const Pile& pile, const PileContents& contents,
                               Holding& holding) {
    if (!holding.holder.is_plain_container() || !gains_objects(owners.graph, contents)) return;
    bool has_several_frames = false;
    for (const NodeId entry : pile.entries) {
        const NodeId frame = owners.forest.parent(entry);
        if (frame == 0 || owners.graph.kind(frame) != Kind::running_frame) return;
        has_several_frames |= frame != owners.forest.parent(pile.entries.front());
    }
    if (has_several_frames) holding.holder.hold = holding.holder.remedy = Hold::unreturned_calls;
}

// IPython keeps the value that a cell ends in under several names: `_4`, and `Out` or `_oh`.
void name_cell_output(const Ownership& owners, Holding& holding) {
    const auto is_number = [](std::string_view text) {
        return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
    };
    Holder& holder = holding.holder;
    if (owners.info.cells.empty() || holder.kind != HolderKind::python || holding.path.size() < 3 ||
        owners.graph.kind(holding.path.front().target) != Kind::module)
        return;
    const std::string_view name = owners.graph.name_of(holding.path[2]);
    const bool is_numbered = name.starts_with('_') && is_number(name.substr(1));
    if (!is_numbered && name != "Out" && name != "_oh") return;
    holder.rule = holder.remedy_rule = rule_for(Sign::cell_output);
    holder.handle = {is_numbered ? fmt::format("Out[{}]", name.substr(1)) : "Out", Handle::Reach::container};
}

// A leaf's autograd node can gain nothing else. Nor has native code another use for a hook's handle.
bool gains_native_hooks(const Graph& graph, const Holding& holding, const PileContents& contents) {
    const NodeId last = holding.path.back().target;
    if (holding.holder.kind == HolderKind::native)
        return contents.tallies.contains("torch.utils.hooks.RemovableHandle");
    return graph.type_name(graph.nodes[last].type) == "torch::autograd::AccumulateGrad" &&
           contents.tallies.contains("function");
}

// A dict's one value that is made anew and larger is no gain of keys.
bool gains_keys(const Ownership& owners, const Pile& pile, NodeId entry) {
    const Graph& graph = owners.graph;
    const NodeId container = owners.forest.parent(entry);
    if (container == 0 || owners.forest.arc_to(entry).kind() == Edge::attribute) return false;
    const bool is_keyed = graph.kind(container) == Kind::mapping || graph.has_type(container, "set") ||
                          graph.is_lru_cache(container);
    return is_keyed && (pile.entries.size() > 1 || graph.is_block(entry));
}

// Lists under several keys of one dict are one pile, and the key of one does not name it.
void drop_keys_that_vary(const Ownership& owners, const Pile& pile, Holding& holding) {
    constexpr double min_share = 0.9;
    const NodeId container = owners.forest.parent(holding.entry);
    const auto in_container = std::ranges::count_if(
        pile.entries, [&](NodeId entry) { return owners.forest.parent(entry) == container; });
    Holder& holder = holding.holder;
    if (static_cast<double>(in_container) >= min_share * static_cast<double>(pile.entries.size())) return;
    holder.path = without_keys(std::move(holder.path));
    std::string& name = holder.handle.name;
    if (name.ends_with("\"]")) name.resize(name.rfind('['));
}

}  // namespace

DescribedPile describe_pile(const Ownership& owners, const Ages& ages, const Pile& pile,
                            std::span<const Growth> growths, bool wants_other_holders) {
    const PileContents contents = find_contents(owners, ages, pile, growths);
    Holding holding = find_holder(owners, contents.example, contents.example_entry, pile.entries);
    Holder& holder = holding.holder;
    if (holder.kind == HolderKind::cycle && contents.growing_part != 0)
        describe_as_dropped(owners, contents.growing_part, holding);
    drop_keys_that_vary(owners, pile, holding);
    const NodeId keeper = last_object(owners.graph, holding.path);
    // Where no object is gained, it is the last one that fills up. A tensor or an array cannot be added to.
    const bool may_lie_deeper =
        holder.is_plain_container() || (holder.rule != nullptr && holder.rule->is_container);
    if (may_lie_deeper && !gains_objects(owners.graph, contents)) {
        describe_container(owners, keeper, holding);
        if (owners.graph.kind(keeper) == Kind::tensor || is_array(owners.graph, keeper))
            holder.remedy = Hold::rebuilt;
    }
    describe_unreturned_calls(owners, pile, contents, holding);
    holder.is_keyed = holder.kind == HolderKind::python && gains_keys(owners, pile, contents.example_entry);
    if (wants_other_holders) add_other_holders(owners, holding);
    for (const NodeId rival : pile.rivals)
        holder.other_paths.push_back(spell_path(owners, owners.forest.path_to(rival)));
    std::erase_if(holder.other_paths, [&](const HolderPath& other) {
        return std::ranges::mismatch(other, holder.path).in1 == other.end();
    });
    name_cell_output(owners, holding);

    DescribedPile described;
    described.is_agents = std::ranges::any_of(
        holding.path, [&](const Arc& arc) { return is_agents(owners.graph, arc.target); });
    described.entry = contents.example_entry;
    described.is_anonymous = keeper == 0;
    if (keeper != 0 && !gains_objects(owners.graph, contents) && owners.graph.kind(keeper) != Kind::tensor &&
        !owners.graph.is_plain(owners.graph.nodes[keeper].type))
        described.pointing_type = owners.graph.type_name(owners.graph.nodes[keeper].type);
    described.other_containers = std::move(holding.other_containers);

    Cause& cause = described.cause;
    cause.growths = pile.growths;
    cause.objects = contents.objects;
    add_types_on_path(owners.graph, holding.path, cause.objects);
    if (owners.forest.parent(described.entry) == 0 && !owners.graph.is_block(described.entry) &&
        holding.holder.kind != HolderKind::cycle)
        put_origin_first(owners, pile, growths, cause);
    cause.kept = find_kept(owners.graph, contents, holding);
    const bool has_hooks = gains_native_hooks(owners.graph, holding, contents);
    if (has_hooks) holder.remedy_rule = rule_for(Sign::native_hook);
    const Rule* pinning =
        keeper != 0 && !has_hooks ? find_pinned(owners, pile, contents, keeper, *cause.kept) : nullptr;
    // Only its owner can copy a view.
    if (holder.is_plain_container() && !has_hooks &&
        (holder.handle.reach >= Handle::Reach::container || pinning == rule_for(Sign::autograd_graph)))
        holder.remedy_rule = pinning;
    cause.owner_site = holding.owner_site;
    if (gains_objects(owners.graph, contents)) cause.object_site = owners.graph.nodes[contents.example].site;
    cause.holder = std::move(holding.holder);
    return described;
}

}  // namespace stepleak::analyzer
