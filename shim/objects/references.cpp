// Finds Python's objects and their references, the way its collector does.
//
// It also says which attribute, variable or item each reference is. The collector reports only the targets,
// so the fields are read in place and matched with them. A field that is read wrongly can only fail to match.
//
// A key of a dict is recorded only where it is a name in the program: in the namespace of a module, a class,
// an instance or a frame, and in a model's tables of submodules, parameters and buffers. See also
// user_names.cpp.
#include <algorithm>
#include <span>

#include "cpython/objects.hpp"
#include "objects/attributes.hpp"
#include "objects/walk.hpp"

namespace stepleak::shim::graph {
namespace {

// Finds arcs by their target. Fields mostly come in the order of the arcs, so it goes on from the last match.
class Matcher {
public:
    Matcher(Walk& walk, std::span<Arc> arcs, Edge unlabelled)
        : walk_(walk), arcs_(arcs), unlabelled_(unlabelled) {}

    Arc* find(Address target) {
        const NodeId node = target != 0 ? walk_.object_at(target) : 0;
        for (std::size_t tried = 0; node != 0 && tried < arcs_.size() && looks_left_ > 0; ++tried) {
            --looks_left_;
            if (next_ == arcs_.size()) next_ = 0;
            Arc& arc = arcs_[next_++];
            if (arc.target == node && arc.label == label(unlabelled_)) return &arc;
        }
        return nullptr;
    }

    void set_label(Address target, std::uint32_t arc_label) {
        Arc* arc = find(target);
        if (arc == nullptr) return;
        arc->label = arc_label;
        if (arc_label == label(Edge::attributes)) walk_.nodes[arc->target].is_namespace = true;
    }

    void set_name(Address target, Address name) {
        if (Arc* arc = find(target)) arc->label = label(Edge::attribute, walk_.names.add_str(name));
    }

private:
    Walk& walk_;
    std::span<Arc> arcs_;
    Edge unlabelled_;
    std::size_t next_ = 0;
    // Each miss tries all arcs. A truncated walk has many misses in a large dict, so the tries are bounded.
    std::size_t looks_left_ = (std::size_t{1} << 16) + 16 * arcs_.size();
};

void label_frame(Walk& walk, Matcher& matcher, NodeId node) {
    const Address frame = frame_in(walk.nodes[node].address, walk.type(node).shape == Shape::generator);
    // A finished generator has let go of its code, and the frame object of a running frame owns nothing.
    const Arc* code_arc = frame != 0 ? matcher.find(code_of(frame)) : nullptr;
    if (code_arc == nullptr || walk.type(code_arc->target).shape != Shape::code) return;
    const Address code = walk.nodes[code_arc->target].address;
    walk.set_extra(node, {walk.names.add_str(field(code, python_layout.code.qualified_name)),
                          walk.names.add_str(field(code, python_layout.code.file)), 0, 0});
    std::size_t slot = python_layout.frame.variables;
    for_each_variable(code, [&](Address name) {
        matcher.set_name(walk.memory.word_of(frame, slot) & ~reference_tags, name);
        slot += word_size;
    });
}

// Keys that are strings are not traversed, since they can be in no cycle.
void label_dict(Walk& walk, Address dict, bool owns_keys) {
    const std::span<Arc> arcs = walk.references.open_arcs();
    Matcher values(walk, arcs, Edge::reference);
    Matcher keys(walk, arcs, Edge::reference);
    for_each_item(dict, [&](Address key, Address value) {
        values.set_label(value, label(Edge::item));
        if (!is_a(key, type_flag::is_str)) keys.set_label(key, label(Edge::key));
    });
    if (!owns_keys) return;
    for_each_item(dict, [&](Address key, Address /*value*/) {
        if (is_a(key, type_flag::is_str) && walk.index.at(key) != 0)
            walk.add_reference(key, label(Edge::key), true);
    });
}

void name_entries(Walk& walk, NodeId dict) {
    if (dict == 0 || walk.type(dict).shape != Shape::dict) return;
    Matcher matcher(walk, walk.references.of(dict), Edge::item);
    for_each_item(walk.nodes[dict].address, [&](Address key, Address value) {
        if (is_a(key, type_flag::is_str)) matcher.set_name(value, key);
    });
}

// The free variables are the last of a code object's, in the order of the closure's cells.
void name_cells(Walk& walk, Address function) {
    const Address closure = field(function, offset::function_closure);
    const NodeId node = closure != 0 ? walk.object_at(closure) : 0;
    const std::span<Arc> cells = walk.references.of(node);
    if (cells.empty()) return;
    const int names_at = python_layout.code.variable_names + (python_at_least(11) ? 0 : 8);
    const auto names = tuple_items(field(field(function, offset::function_code), names_at));
    if (names.size() < cells.size()) return;
    for (std::size_t i = 0; i < cells.size(); ++i) {
        cells[i].label = label(Edge::attribute, walk.names.add_str(names.last(cells.size())[i]));
    }
}

// A threading.local has a dict of namespaces, one for each thread.
void name_thread_locals(Walk& walk, NodeId local) {
    for (const Arc& table : walk.references.of(local)) {
        if (table.label != label(Edge::reference) || walk.type(table.target).shape != Shape::dict) continue;
        for (const Arc& names : walk.references.of(table.target)) name_entries(walk, names.target);
    }
}

// Labels the references that tp_traverse has just given for the open node.
void label_references(Walk& walk, NodeId node) {
    const Address object = walk.nodes[node].address;
    const Type type = walk.type(node);
    Matcher matcher(walk, walk.references.open_arcs(), Edge::reference);
    if (type.kind == Kind::frame) label_frame(walk, matcher, node);
    for (const Field& known : walk.types.fields(type))
        matcher.set_label(walk.memory.word_of(object, known.offset), known.label);
    if (has_managed_dict(type)) {
        matcher.set_label(field(object, offset::managed_dict), label(Edge::attributes));
        for_each_inline_value(walk, type, object,
                              [&](Address name, Address value) { matcher.set_name(value, name); });
    }
    if (type.kind == Kind::sequence) {
        for (Arc& arc : walk.references.open_arcs()) {
            const bool is_own_type = walk.nodes[arc.target].address == type.address;
            if (arc.label == label(Edge::reference) && !is_own_type) arc.label = label(Edge::item);
        }
    }
    if (type.shape == Shape::dict) label_dict(walk, object, field(object, offset::dict_values) == 0);
}

// A position in a longer tuple is no help to a reader.
constexpr std::size_t max_numbered_items = 8;

bool is_list_head(Walk& walk, Address head) {
    const Address first = walk.memory.unaligned_word(head) & link_mask;
    const Address last = walk.memory.unaligned_word(head + word_size) & link_mask;
    if (first == head || first == 0 || last == 0) return false;
    if ((walk.memory.word(first + word_size) & link_mask) != head) return false;
    if ((walk.memory.word(last) & link_mask) != head) return false;
    const Address object = first - offset::gc_header;
    return walk.looks_like_object(object) && type_has(type_of(object), type_flag::collected);
}

void add_list(Walk& walk, Address head) {
    for (Address link = field(head, 0) & link_mask; link != head; link = field(link, 0) & link_mask) {
        const NodeId node = walk.add_object(link - offset::gc_header);
        if (node == 0) return;
        walk.nodes[node].tracked = true;
        walk.nodes[node].is_collectable = head != walk.collector.frozen_head;
    }
}

constexpr std::size_t smallest_object = 48;  // That the collector tracks.

std::size_t bytes_in_python_pool(const Locked& locked) {
    const std::span totals = sites(locked).totals();
    const auto total = std::ranges::find(totals, Pool(built_in_pool("python")), &PoolTotal::pool);
    return total != totals.end() ? total->bytes : SIZE_MAX;
}

template <typename Visit>
void for_each_list(Walk& walk, Visit visit) {
    const Address interpreter = py.PyInterpreterState_Get();
    for (Address head = interpreter; head < interpreter + list_heads_within; head += list_head_alignment) {
        if (is_list_head(walk, head)) visit(head);
    }
}

void add_tuple_items(Walk& walk, Address tuple) {
    const auto items = tuple_items(tuple);
    const bool numbered = items.size() <= max_numbered_items;
    for (std::uint32_t i = 0; i < std::min(items.size(), walk.most_items); ++i)
        walk.add_reference(items[i], label(Edge::item, numbered ? i + 1 : 0));
}

void add_list_items(Walk& walk, Address list) {
    const auto* items = field<const Address*>(list, offset::list_items);
    const std::size_t count = std::min<std::size_t>(field(list, offset::size), walk.most_items);
    for (std::size_t i = 0; i < count && !walk.is_overdue; ++i)
        walk.add_reference(items[i], label(Edge::item));
}

void add_dict_items(Walk& walk, Address dict) {
    Address key = 0;
    Address value = 0;
    std::ptrdiff_t position = 0;
    for (std::size_t count = 0;
         count < walk.most_items && !walk.is_overdue && py.PyDict_Next(dict, &position, &key, &value) != 0;
         ++count) {
        walk.add_reference(value, label(Edge::item));
        walk.add_reference(key, label(Edge::key));
    }
}

void add_references(Walk& walk, NodeId id) {
    const Node node = walk.nodes[id];
    const Type& type = walk.types[node.type];
    if (!node.verified || type.is_atom() || walk.is_overdue) return;

    if (type.shape == Shape::tuple && (type.built_in || !node.tracked)) {
        add_tuple_items(walk, node.address);
    } else if (type.shape == Shape::list && type.built_in) {
        add_list_items(walk, node.address);
    } else if (type.shape == Shape::dict && type.built_in && field(node.address, offset::dict_values) == 0) {
        add_dict_items(walk, node.address);
    } else if (node.tracked || (type.shape == Shape::dict && type.built_in)) {
        // Any other object that is not tracked may be half built. Its memory is only scanned.
        traverse(node.address, [&](Address target) { walk.add_reference(target, label(Edge::reference)); });
        label_references(walk, id);
    }
}

}  // namespace

void name_variables(Walk& walk) {
    for (NodeId node = 1; node < walk.nodes.size(); ++node) {
        if (walk.nodes[node].is_namespace) name_entries(walk, node);
        if (walk.type(node).shape == Shape::thread_local_data) name_thread_locals(walk, node);
        if (walk.type(node).shape == Shape::function) name_cells(walk, walk.nodes[node].address);
    }
    for (NodeId node = 1; node < walk.nodes.size(); ++node) {
        if (walk.type(node).kind != Kind::model) continue;
        for (const char* table : {"_modules", "_parameters", "_buffers"})
            name_entries(walk, walk.attribute(node, table));
    }
}

void add_tracked_objects(Walk& walk) {
    walk.collector = find_collector([&](Address place) {
                         return walk.memory.unaligned_word(place);
                     }).value_or(Collector{});
    for_each_list(walk, [&](Address head) { add_list(walk, head); });
}

// The ledger's total spares most heaps the look.
bool tracks_more_than(Walk& walk, std::size_t count) {
    if (const Locked locked; locked && !is_attached && bytes_in_python_pool(locked) < count * smallest_object)
        return false;
    std::size_t seen = 0;
    for_each_list(walk, [&](Address head) {
        for (Address link = field(head, 0) & link_mask; link != head && seen <= count; ++seen)
            link = field(link, 0) & link_mask;
    });
    return seen > count;
}

void follow_references(Walk& walk) {
    while (walk.references.open_node() < walk.nodes.size()) {
        walk.references_of_node = 0;
        add_references(walk, walk.references.open_node());
        if (!walk.check(walk.references.end_node())) return;
    }
}

}  // namespace stepleak::shim::graph
