// Where paths start: modules, and what the interpreter holds out of the collector's sight.
#include <algorithm>

#include "python/graph/frames.hpp"
#include "python/graph/passes.hpp"

namespace stepleak::shim::graph {
namespace {

// The exit handlers lie this near the start of the interpreter's state.
constexpr std::size_t exit_handlers_within = 12 * 1024;

// Frames with an owner from this one on stand for C code.
constexpr std::uint8_t first_foreign_owner = 3;

// A root must be the open node while its references are added, so all nodes before it are finished first.
NodeId open_root(Walk& walk, TypeId type, Address scanned, const Extra& extra) {
    follow_references(walk);
    const NodeId node = walk.add_node(scanned, type);
    if (node == 0 || walk.references.open_node() != node) return 0;
    walk.nodes[node].flags = NodeFlag::root;
    walk.set_extra(node, extra);
    return node;
}

void add_modules(Walk& walk) {
    const Runtime& runtime = walk.runtime;
    runtime.for_each_item(runtime.modules(), [&](Address name, Address module) {
        const NodeId node = walk.object_at(module);
        if (node == 0 || walk.type(node).kind != Kind::module || walk.nodes[node].flags != 0) return;
        const Address globals = field(module, offset::module_dict);
        walk.nodes[node].flags = NodeFlag::root;
        walk.set_extra(node, {walk.names.add_str(name),
                              walk.names.add_str(runtime.dict_item(globals, "__file__")), 0, 0});
        if (const NodeId dict = walk.object_at(globals)) walk.nodes[dict].is_root_namespace = true;
    });
}

void add_namespace(Walk& walk, Address dict, bool borrowed) {
    if (!walk.looks_like_object(dict)) return;
    walk.add_reference(dict, label(Edge::attributes), borrowed);
    if (const NodeId node = walk.object_at(dict)) walk.nodes[node].is_namespace = true;
}

void add_frame(Walk& walk, TypeId type, Address frame) {
    const Runtime& runtime = walk.runtime;
    const Layout& layout = runtime.layout;
    if (layout.frame_owner != 0 && field<std::uint8_t>(frame, layout.frame_owner) >= first_foreign_owner)
        return;
    const Address code = code_of(runtime, frame);
    if (!walk.looks_like_object(code) || c_name_of(type_of(code)) != "code") return;

    // A running frame does not say how much of its value stack is in use, so that is only scanned.
    Address values = frame + layout.frame_variables;
    for_each_variable(runtime, code, [&](Address /*name*/) { values += word_size; });
    const auto stack_size =
        static_cast<std::uint32_t>(field<std::uint32_t>(code, layout.code_stack_size) * word_size);
    const NameId name = walk.names.add_str(field(code, layout.code_name));
    if (open_root(walk, type, values,
                  {name, walk.names.add_str(field(code, layout.code_file)), 0, stack_size}) == 0)
        return;

    Address slot = frame + layout.frame_variables;
    for_each_variable(runtime, code, [&](Address variable) {
        const Address reference = field(slot, 0);
        slot += word_size;
        const Address object = reference & ~reference_tags;
        if ((reference & reference_tags) == reference_tags || !walk.looks_like_object(object)) return;
        walk.add_reference(object, label(Edge::attribute, walk.names.add_str(variable)), reference != object);
    });
    add_namespace(walk, field(frame, layout.frame_locals_dict), false);
    add_namespace(walk, field(frame, layout.frame_globals), true);
}

// Another thread's frames cannot change without the GIL.
void add_threads(Walk& walk) {
    const Runtime& runtime = walk.runtime;
    const Layout& layout = runtime.layout;
    const TypeId thread_type = walk.types.add(Kind::thread, 0);
    const TypeId frame_type = walk.types.add(Kind::running_frame, 0);
    for (Address thread = runtime.first_thread(runtime.interpreter()); thread != 0;
         thread = runtime.next_thread(thread)) {
        open_root(walk, thread_type, thread, {0, 0, 0, static_cast<std::uint32_t>(layout.thread_size)});
        // After a fork, or once a thread has died abruptly, its stack may be gone.
        Address frame = walk.memory.word(thread + layout.thread_frame);
        if (layout.thread_frame_inner >= 0) frame = walk.memory.word(frame + layout.thread_frame_inner);
        for (; !walk.memory.words_at(frame).empty() && !walk.truncated;
             frame = field(frame, layout.frame_previous)) {
            add_frame(walk, frame_type, frame);
        }
    }
}

// A function, a tuple of arguments, and a dict of keywords or nothing.
bool is_exit_handler(Walk& walk, Address fields) {
    const Address arguments = walk.memory.word(fields + word_size);
    const Address keywords = walk.memory.word(fields + 2 * word_size);
    return walk.looks_like_object(walk.memory.word(fields)) && walk.looks_like_object(arguments) &&
           is_a(arguments, type_flag::is_tuple) && (keywords == 0 || walk.looks_like_object(keywords));
}

// Up to 3.13: a pointer to an array of handlers, their count and the array's capacity of 32 + 16n.
bool add_handler_array(Walk& walk, Address place) {
    const Address array = walk.memory.word(place);
    const Address sizes = walk.memory.word(place + word_size);
    const auto count = static_cast<std::uint32_t>(sizes);
    const Address capacity = sizes >> 32;
    if (count == 0 || count > capacity || capacity < 32 || capacity % 16 != 0 || capacity > (1U << 24))
        return false;
    bool found = false;
    for (std::size_t i = 0; i < count; ++i) {
        const Address handler = walk.memory.word(array + i * word_size);
        if (handler == 0) continue;  // It was unregistered.
        if (!is_exit_handler(walk, handler)) break;
        for (std::ptrdiff_t part = 0; part < 3; ++part)
            walk.add_reference(field(handler, part * 8), label(Edge::item));
        found = true;
    }
    return found;
}

// From 3.14: a list of tuples.
bool add_handler_list(Walk& walk, Address place) {
    const Address list = walk.memory.word(place);
    const NodeId node = list != 0 ? walk.object_at(list) : 0;
    if (node == 0 || walk.type(node).shape != Shape::list || walk.references.of(node).empty()) return false;
    const auto handler =
        walk.runtime.tuple_items(walk.nodes[walk.references.of(node).front().target].address);
    if (handler.size() != 3 || !is_exit_handler(walk, address_of(handler.data()))) return false;
    walk.add_reference(list, label(Edge::reference));
    return true;
}

// No function lists the handlers, and their offset changes between patch releases: they are known by their
// form.
void add_exit_handlers(Walk& walk) {
    if (open_root(walk, walk.types.add(Kind::exit_handlers, 0), 0, {}) == 0) return;
    const auto add_handlers = walk.runtime.at_least(14) ? add_handler_list : add_handler_array;
    const Address interpreter = walk.runtime.interpreter();
    for (Address place = interpreter; place < interpreter + exit_handlers_within; place += word_size) {
        if (add_handlers(walk, place)) return;
    }
}

}  // namespace

void add_roots(Walk& walk) {
    add_modules(walk);
    add_threads(walk);
    add_exit_handlers(walk);
    follow_references(walk);
}

}  // namespace stepleak::shim::graph
