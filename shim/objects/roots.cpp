// Where paths start: modules, threads, running frames, and the handlers for exit, signals and fork, which
// the interpreter keeps out of the collector's sight.
#include <algorithm>
#include <array>
#include <csignal>
#include <string_view>
#include <utility>

#include "cpython/objects.hpp"
#include "dump/user_source.hpp"
#include "objects/walk.hpp"

namespace stepleak::shim::graph {
namespace {

// Each root gets a part of what is left, so that a large one does not crowd out those after it.
void make_room_for_root(Walk& walk) {
    const std::size_t most_nodes = walk.is_sketch() ? 120'000 : format::graph::max_nodes * 3 / 4;
    walk.first_of_root = walk.nodes.size();
    walk.end_of_root = walk.first_of_root +
                       (most_nodes - std::min(walk.first_of_root, most_nodes)) / (walk.is_sketch() ? 3 : 2);
    walk.references_of_node = 0;
}

// Adds a root, to which the next references belong. Zero once the walk is full.
// A root must be the open node while its references are added, so all nodes before it are finished first.
NodeId open_root(Walk& walk, TypeId type, Address scanned, const Extra& extra) {
    follow_references(walk);
    make_room_for_root(walk);
    const NodeId node = walk.add_node(scanned, type);
    if (node == 0 || walk.references.open_node() != node) return 0;
    walk.nodes[node].flags = NodeFlag::root;
    walk.set_extra(node, extra);
    return node;
}

void add_modules(Walk& walk) {
    for_each_item(py.PyImport_GetModuleDict(), [&](Address name, Address module) {
        const NodeId node = walk.object_at(module);
        if (node == 0 || walk.type(node).kind != Kind::module || walk.nodes[node].flags != 0) return;
        const Address globals = field(module, offset::module_dict);
        walk.nodes[node].flags = NodeFlag::root;
        walk.set_extra(node,
                       {walk.names.add_str(name), walk.names.add_str(dict_item(globals, "__file__")), 0, 0});
        if (const NodeId dict = walk.object_at(globals)) walk.nodes[dict].is_root_namespace = true;
    });
}

void add_namespace(Walk& walk, Address dict, bool borrowed) {
    if (!walk.looks_like_object(dict)) return;
    walk.add_reference(dict, label(Edge::attributes), borrowed);
    if (const NodeId node = walk.object_at(dict)) walk.nodes[node].is_namespace = true;
}

void add_frame(Walk& walk, TypeId type, Address frame) {
    if (is_entry_frame(frame)) return;
    const Address code = code_of(frame);
    if (!walk.looks_like_object(code) || c_name_of(type_of(code)) != "code") return;

    // A running frame does not say how much of its value stack is in use, so that is only scanned.
    Address values = frame + python_layout.frame.variables;
    for_each_variable(code, [&](Address /*name*/) { values += word_size; });
    const auto stack_size =
        static_cast<std::uint32_t>(field<std::uint32_t>(code, python_layout.code.stack_size) * word_size);
    const NameId name = walk.names.add_str(field(code, python_layout.code.qualified_name));
    if (open_root(walk, type, values,
                  {name, walk.names.add_str(field(code, python_layout.code.file)), 0, stack_size}) == 0)
        return;

    Address slot = frame + python_layout.frame.variables;
    for_each_variable(code, [&](Address variable) {
        const Address reference = field(slot, 0);
        slot += word_size;
        const Address object = reference & ~reference_tags;
        if ((reference & reference_tags) == reference_tags || !walk.looks_like_object(object)) return;
        walk.add_reference(object, label(Edge::attribute, walk.names.add_str(variable)), reference != object);
    });
    add_namespace(walk, field(frame, python_layout.frame.locals), false);
    if (!walk.is_sketch()) add_namespace(walk, field(frame, python_layout.frame.globals), true);
}

// Another thread's frames cannot change without the GIL.
void add_threads(Walk& walk) {
    const TypeId thread_type = walk.types.add(Kind::thread, 0);
    const TypeId frame_type = walk.types.add(Kind::running_frame, 0);
    for_each_thread([&](Address thread) {
        open_root(walk, thread_type, thread, {0, 0, 0, python_layout.thread.size});
        // After a fork, or once a thread has died abruptly, its stack may be gone.
        Address frame = walk.memory.word(thread + python_layout.thread.frame);
        if (python_layout.loop.has_frame) frame = walk.memory.word(frame + python_layout.loop.frame);
        for (; !walk.memory.words_at(frame).empty() && !walk.truncated;
             frame = field(frame, python_layout.frame.previous)) {
            add_frame(walk, frame_type, frame);
        }
    });
}

// The exit and fork handlers lie this near the start of the interpreter's state.
constexpr std::size_t handlers_within = 12 * 1024;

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
    const auto handler = tuple_items(walk.nodes[walk.references.of(node).front().target].address);
    if (handler.size() != 3 || !is_exit_handler(walk, address_of(handler.data()))) return false;
    walk.add_reference(list, label(Edge::reference));
    return true;
}

// No function lists the handlers, and their offset changes between patch releases. They are found by form.
void add_exit_handlers(Walk& walk) {
    const auto add_table = python_at_least(14) ? add_handler_list : add_handler_array;
    const Address interpreter = py.PyInterpreterState_Get();
    for (Address place = interpreter; place < interpreter + handlers_within; place += word_size) {
        if (add_table(walk, place)) return;
    }
}

// Only a word that is one of the collector's objects, and has a reference left to account for.
void add_if_owned(Walk& walk, Address word, std::uint32_t arc_label) {
    const NodeId node = walk.object_at(word);
    if (node != 0 && walk.nodes[node].tracked && walk.nodes[node].unaccounted > 0)
        walk.add_reference(word, arc_label);
}

// A list of filters, a dict and the name of an action.
bool is_warnings_state(Walk& walk, Address place) {
    const NodeId filters = walk.object_at(walk.memory.word(place));
    if (filters == 0 || walk.type(filters).shape != Shape::list) return false;
    const Address registry = walk.memory.word(place + word_size);
    const Address action = walk.memory.word(place + 2 * word_size);
    return walk.looks_like_object(registry) && is_a(registry, type_flag::is_dict) &&
           walk.looks_like_object(action) && is_a(action, type_flag::is_str);
}

// Their three lists, which may be missing, lie just before the state of warnings, or in 3.10 a word earlier.
void add_fork_handlers(Walk& walk) {
    const Address interpreter = py.PyInterpreterState_Get();
    for (Address place = interpreter; place < interpreter + handlers_within; place += word_size) {
        if (!is_warnings_state(walk, place)) continue;
        const Address end = python_at_least(11) ? place : place - word_size;
        for (Address list = end - 3 * word_size; list < end; list += word_size)
            add_if_owned(walk, walk.memory.word(list), label(Edge::reference));
        return;
    }
}

using OneArgumentFunction = Address (*)(Address module, Address argument);

// The C function behind `_signal.getsignal`. Null if the job has put something else there.
OneArgumentFunction find_getsignal(Address module) {
    constexpr int takes_one_argument = 8;
    if (module == 0 || c_name_of(type_of(module)) != "module") return nullptr;
    const Address function = dict_item(field(module, offset::module_dict), "getsignal");
    if (function == 0 || c_name_of(type_of(function)) != "builtin_function_or_method" ||
        field(function, offset::builtin_self) != module)
        return nullptr;
    const Address definition = field(function, offset::builtin_definition);
    const bool is_original = std::string_view(field<const char*>(definition, 0)) == "getsignal" &&
                             field<int>(definition, offset::definition_flags) == takes_one_argument;
    return is_original ? field<OneArgumentFunction>(definition, offset::definition_function) : nullptr;
}

// Their table has no symbol, so its getter is asked, with the module's own constants. That allocates nothing.
void add_signal_handlers(Walk& walk) {
    if (py.PyInterpreterState_Get() != py.PyInterpreterState_Main()) return;
    const Address module = dict_item(py.PyImport_GetModuleDict(), "_signal");
    const OneArgumentFunction getsignal = find_getsignal(module);
    if (getsignal == nullptr) return;
    std::array<bool, NSIG> is_seen{};  // Some have two names.
    for_each_item(field(module, offset::module_dict), [&](Address name, Address constant) {
        const std::string_view text = text_of(name);
        const std::int64_t number = natural_number(constant);
        if (!text.starts_with("SIG") || text.starts_with("SIG_") || number < 1 || number >= NSIG ||
            std::exchange(is_seen[number], true))
            return;
        const Address handler = getsignal(module, constant);
        py.Py_DecRef(handler);  // The table keeps it.
        add_if_owned(walk, handler, label(Edge::attribute, walk.names.add_str(name)));
    });
}

void add_handlers(Walk& walk) {
    const TypeId type = walk.types.add(Kind::handlers, 0);
    const auto open = [&](NameId name) { return open_root(walk, type, 0, {name, 0, 0, 0}) != 0; };
    if (open(0)) add_exit_handlers(walk);
    if (open(walk.names.add_text(format::graph::signal_handlers))) add_signal_handlers(walk);
    if (open(walk.names.add_text(format::graph::fork_handlers))) add_fork_handlers(walk);
}

}  // namespace

void add_sketch_roots(Walk& walk) {
    for_each_item(py.PyImport_GetModuleDict(), [&](Address name, Address module) {
        if (c_name_of(type_of(module)) != "module" || walk.object_at(module) != 0) return;
        const Address globals = field(module, offset::module_dict);
        const std::string_view file = text_of(dict_item(globals, "__file__"));
        if (text_of(name) == "__main__" || is_users_source(file)) walk.add_object(module);
    });
    make_room_for_root(walk);
    follow_references(walk);
    add_modules(walk);
    add_threads(walk);
    follow_references(walk);
}

void add_all_modules(Walk& walk) {
    for_each_item(py.PyImport_GetModuleDict(), [&](Address /*name*/, Address module) {
        if (walk.object_at(module) == 0) walk.add_object(module);
    });
    make_room_for_root(walk);
}

void add_roots(Walk& walk) {
    add_modules(walk);
    add_threads(walk);
    add_handlers(walk);
    follow_references(walk);
}

}  // namespace stepleak::shim::graph
