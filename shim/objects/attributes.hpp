// Reads the attributes of an instance in place. Asking for its `__dict__` would make one.
#pragma once

#include "objects/walk.hpp"

namespace stepleak::shim::graph {

// Where an instance keeps its attributes while it has no dict, from 3.11. Zero if it has none there.
inline Address inline_values(const Type& type, Address object) {
    if (python_at_least(13)) {
        if (!type_has(type.address, type_flag::inline_values)) return 0;
        const Address values = object + type.basic_size;
        const bool valid = field<std::uint8_t>(values, 3) != 0;
        return valid ? values + word_size : 0;
    }
    if (!python_at_least(12)) return field(object, offset::managed_dict - static_cast<int>(word_size));
    const Address dict_or_values = field(object, offset::managed_dict);
    return (dict_or_values & 1) != 0 ? dict_or_values + 1 : 0;
}

inline bool has_managed_dict(const Type& type) {
    return python_at_least(11) && type_has(type.address, type_flag::managed_dict);
}

// Calls visit(name, value) with a str and a word that need not be an object. The type has a managed dict.
template <typename Visit>
void for_each_inline_value(Walk& walk, const Type& type, Address object, Visit visit) {
    constexpr std::ptrdiff_t entry_size = 2 * word_size;
    const Address values = type.heap ? inline_values(type, object) : 0;
    const Address keys = values != 0 ? field(type.address, python_layout.type_qualified_name + 8) : 0;
    if (keys == 0) return;
    const Address entries = keys + offset::keys_indices +
                            (std::size_t{1} << field<std::uint8_t>(keys, offset::keys_log2_index_bytes));
    for (std::ptrdiff_t i = 0; i < field<std::ptrdiff_t>(keys, offset::keys_entry_count); ++i)
        visit(field(entries, i * entry_size), walk.memory.word_of(values, i * word_size));
}

// Calls visit(text, value) for each slot and each entry of its namespace, strings and numbers too, which have
// no arcs. The value need not be an object. The node's references must have been followed.
template <typename Visit>
void for_each_attribute(Walk& walk, NodeId node, Visit visit) {
    const Address object = walk.nodes[node].address;
    const Type& type = walk.type(node);
    const auto visit_str = [&](Address name, Address value) { visit(text_of(name), value); };
    for (const Field& slot : walk.types.fields(type)) {
        if (kind_of(slot.label) == Edge::attribute)
            visit(walk.names.text(value_of(slot.label)), walk.memory.word_of(object, slot.offset));
    }
    for (const Arc& arc : walk.references.of(node)) {
        if (kind_of(arc.label) == Edge::attributes && walk.type(arc.target).shape == Shape::dict)
            return for_each_item(walk.nodes[arc.target].address, visit_str);
    }
    if (has_managed_dict(type)) for_each_inline_value(walk, type, object, visit_str);
}

}  // namespace stepleak::shim::graph
