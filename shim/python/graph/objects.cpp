// Finds Python's objects and their references, the way its collector does.
#include "python/graph/labels.hpp"
#include "python/graph/passes.hpp"

namespace stepleak::shim::graph {
namespace {

// The low bits of a link in the collector's lists are flags.
constexpr Address link_mask = ~Address{3};

// The heads of those lists lie this near the start of the interpreter's state, at offsets that change even
// between patch releases.
constexpr std::size_t list_heads_within = 10 * 1024;

// A position in a longer tuple is no help to a reader.
constexpr std::size_t max_numbered_items = 8;

bool is_list_head(Walk& walk, Address head) {
    const Address first = walk.memory.word(head) & link_mask;
    const Address last = walk.memory.word(head + word_size) & link_mask;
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
    }
}

int add_visited(Address object, void* walk) {
    static_cast<Walk*>(walk)->add_reference(object, label(Edge::reference));
    return 0;
}

void traverse(Walk& walk, Address object) {
    using Traverse = int (*)(Address, int (*)(Address, void*), void*);
    const auto function = field<Traverse>(type_of(object), offset::type_traverse);
    if (function != nullptr) function(object, add_visited, &walk);
}

void add_tuple_items(Walk& walk, Address tuple) {
    const auto items = walk.runtime.tuple_items(tuple);
    const bool numbered = items.size() <= max_numbered_items;
    for (std::uint32_t i = 0; i < items.size(); ++i)
        walk.add_reference(items[i], label(Edge::item, numbered ? i + 1 : 0));
}

void add_list_items(Walk& walk, Address list) {
    const auto* items = field<const Address*>(list, offset::list_items);
    const auto count = field<std::ptrdiff_t>(list, offset::size);
    for (std::ptrdiff_t i = 0; i < count; ++i) walk.add_reference(items[i], label(Edge::item));
}

void add_dict_items(Walk& walk, Address dict) {
    walk.runtime.for_each_item(dict, [&](Address key, Address value) {
        walk.add_reference(value, label(Edge::item));
        walk.add_reference(key, label(Edge::key));
    });
}

void add_references(Walk& walk, NodeId id) {
    const Node node = walk.nodes[id];
    const Type& type = walk.types[node.type];
    if (!node.verified || type.is_atom()) return;

    if (type.shape == Shape::tuple && (type.built_in || !node.tracked)) {
        add_tuple_items(walk, node.address);
    } else if (type.shape == Shape::list && type.built_in) {
        add_list_items(walk, node.address);
    } else if (type.shape == Shape::dict && type.built_in && field(node.address, offset::dict_values) == 0) {
        add_dict_items(walk, node.address);
    } else if (node.tracked || (type.shape == Shape::dict && type.built_in)) {
        // Any other object that is not tracked may be half built. Its memory is only scanned.
        traverse(walk, node.address);
        label_references(walk, id);
    }
}

}  // namespace

void add_tracked_objects(Walk& walk) {
    const Address interpreter = walk.runtime.interpreter();
    for (Address head = interpreter; head < interpreter + list_heads_within; head += word_size) {
        if (is_list_head(walk, head)) add_list(walk, head);
    }
}

void follow_references(Walk& walk) {
    while (walk.references.open_node() < walk.nodes.size()) {
        add_references(walk, walk.references.open_node());
        if (!walk.check(walk.references.end_node())) return;
    }
}

}  // namespace stepleak::shim::graph
