// Where paths start: modules, threads and running frames.
#include <algorithm>

#include "python/graph/frames.hpp"
#include "python/graph/passes.hpp"

namespace stepleak::shim::graph {
namespace {

// Frames with an owner from this one on stand for C code.
constexpr std::uint8_t first_foreign_owner = 3;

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

}  // namespace

// A root must be the open node while its references are added, so all nodes before it are finished first.
NodeId open_root(Walk& walk, TypeId type, Address scanned, const Extra& extra) {
    follow_references(walk);
    const NodeId node = walk.add_node(scanned, type);
    if (node == 0 || walk.references.open_node() != node) return 0;
    walk.nodes[node].flags = NodeFlag::root;
    walk.set_extra(node, extra);
    return node;
}

void add_roots(Walk& walk) {
    add_modules(walk);
    add_threads(walk);
    add_handlers(walk);
    follow_references(walk);
}

}  // namespace stepleak::shim::graph
