// Runs the agent's Python modules, and gives them the functions that bridge.pyi describes.
#include "python/agent/agent.hpp"

#include <array>
#include <cstdint>
#include <string_view>

#include "dump/dump.hpp"
#include "policy/boundaries.hpp"
#include "python/agent/c_api.hpp"
#include "python/agent/sources.hpp"

namespace stepleak::shim {
namespace {

using c_api::Object;

constinit c_api::Functions python;
constinit void* agent_interpreter = nullptr;
constinit Object* import_listener = nullptr;

// An exception taken out of the interpreter, so that other Python code can run.
struct HeldError {
    Object* type = nullptr;
    Object* value = nullptr;
    Object* traceback = nullptr;

    void take() { python.fetch_error(&type, &value, &traceback); }

    void restore() {
        python.restore_error(type, value, traceback);
        *this = {};
    }

    void drop() {
        for (Object* part : {type, value, traceback}) python.release(part);
        *this = {};
    }
};

constinit HeldError postponed_error;

Object* none() { return python.build_value(""); }

// The agent lets only the job's own exceptions out: those of signal handlers that ran inside it. They
// are raised again at the job's next instruction.
void postpone_error() {
    postponed_error.drop();
    postponed_error.take();
    const auto raise = [](void* /*unused*/) {
        if (postponed_error.type == nullptr) return 0;
        postponed_error.restore();
        return -1;
    };
    python.add_pending_call(+raise, nullptr);
}

Object* compile_source(std::string_view name) {
    for (const AgentSource& source : agent_sources) {
        if (name == source.name) return python.compile(source.text, source.file, c_api::file_input);
    }
    return none();
}

namespace bridge {

Object* compile_module(Object* /*self*/, Object* arguments, Object* /*keywords*/) {
    const char* name = nullptr;
    return python.parse(arguments, "s", &name) != 0 ? compile_source(name) : nullptr;
}

Object* reach_boundary(Object* /*self*/, Object* arguments, Object* /*keywords*/) {
    std::uint8_t boundary = 0;
    const char* label = "";
    if (python.parse(arguments, "b|y", &boundary, &label) == 0) return nullptr;
    return python.build_value("I", shim::reach_boundary({static_cast<Boundary>(boundary), label}));
}

Object* reach_step(Object* /*self*/, Object* arguments, Object* /*keywords*/) {
    const char* kind = nullptr;
    if (python.parse(arguments, "s", &kind) == 0) return nullptr;
    shim::reach_step(kind);
    return none();
}

Object* confirm_trial(Object* /*self*/, Object* arguments, Object* /*keywords*/) {
    std::uint32_t sequence = 0;
    const char* what = nullptr;
    if (python.parse(arguments, "Iy", &sequence, &what) == 0) return nullptr;
    shim::confirm_trial(sequence, what);
    return none();
}

Object* add_graph_to_next_boundary(Object* /*self*/, Object* /*arguments*/, Object* /*keywords*/) {
    shim::add_graph_to_next_boundary();
    return none();
}

Object* write_property(Object* /*self*/, Object* arguments, Object* /*keywords*/) {
    const char* key = nullptr;
    const char* value = nullptr;
    if (python.parse(arguments, "sy", &key, &value) == 0) return nullptr;
    {
        const Inside inside;
        if (const Locked locked; locked) {
            shim::write_property(locked, key, value);
            flush_dump(locked);
        }
    }
    return none();
}

Object* write_problem(Object* /*self*/, Object* arguments, Object* /*keywords*/) {
    const char* cause_and_remedy = nullptr;
    if (python.parse(arguments, "y", &cause_and_remedy) == 0) return nullptr;
    report_problem(format::Severity::note, cause_and_remedy);
    return none();
}

// `calls` is the tuple (before, function, after) that was given to surround.
Object* call_between(Object* calls, Object* arguments, Object* keywords) {
    Object* before = nullptr;
    Object* function = nullptr;
    Object* after = nullptr;
    if (python.parse(calls, "OOO", &before, &function, &after) == 0) return nullptr;

    Object* ready = python.call_function(before, nullptr);
    Object* result = ready != nullptr ? python.call(function, arguments, keywords) : nullptr;
    python.release(ready);

    HeldError error;
    error.take();
    Object* done = python.call_function(after, "i", result != nullptr ? 1 : 0);
    if (done == nullptr) {
        error.drop();
        python.release(result);
        return nullptr;
    }
    python.release(done);
    error.restore();
    return result;
}

Object* surround(Object* /*self*/, Object* arguments, Object* /*keywords*/) {
    static constinit c_api::Method method{"call", call_between};
    return python.new_function(&method, arguments, nullptr);
}

Object* call_finalizer(Object* function, Object* arguments, Object* keywords) {
    Object* result = python.call(function, arguments, keywords);
    if (result == nullptr) postpone_error();
    python.release(result);
    return none();
}

Object* as_finalizer(Object* /*self*/, Object* arguments, Object* /*keywords*/) {
    static constinit c_api::Method method{"finalize", call_finalizer};
    Object* function = nullptr;
    if (python.parse(arguments, "O", &function) == 0) return nullptr;
    return python.new_function(&method, function, nullptr);
}

constinit std::array methods = {
    c_api::Method{"add_graph_to_next_boundary", add_graph_to_next_boundary},
    c_api::Method{"as_finalizer", as_finalizer},
    c_api::Method{"compile_module", compile_module},
    c_api::Method{"confirm_trial", confirm_trial},
    c_api::Method{"reach_boundary", reach_boundary},
    c_api::Method{"reach_step", reach_step},
    c_api::Method{"surround", surround},
    c_api::Method{"write_problem", write_problem},
    c_api::Method{"write_property", write_property},
};

}  // namespace bridge

// The contents of the module `bridge`, as a dict.
Object* make_bridge() {
    Object* contents = python.build_value("{sisi}", "CONSTRUCTION", static_cast<int>(Boundary::construction),
                                          "EXIT", static_cast<int>(Boundary::exit));
    if (contents == nullptr) return nullptr;
    for (c_api::Method& method : bridge::methods) {
        Object* function = python.new_function(&method, nullptr, nullptr);
        if (function != nullptr) python.set_dict_item(contents, method.name, function);
        python.release(function);
    }
    return contents;
}

// Gives the function to call before each import, or null with an exception set. What is made here
// lives as long as the process.
Object* run_loader() {
    Object* code = compile_source("__init__");
    if (code == nullptr) return nullptr;
    Object* globals = python.build_value("{sO}", "__builtins__", python.builtins());
    if (globals == nullptr || python.evaluate(code, globals, globals) == nullptr) return nullptr;
    return python.call_function(python.dict_item(globals, "start"), "(N)", make_bridge());
}

}  // namespace

void start_agent() {
    if (python.find()) {
        agent_interpreter = python.current_interpreter();
        import_listener = run_loader();
        if (import_listener != nullptr) return;
        python.clear_error();
    }
    report_problem(format::Severity::note,
                   "stepleak's agent did not start in this interpreter, so steps and trials are not found. "
                   "Use CPython 3.10 to 3.14, or call stepleak.step() in the loop.");
}

void notice_import() {
    // The agent's objects belong to one interpreter, and the others may have a GIL of their own.
    if (import_listener == nullptr || python.current_interpreter() != agent_interpreter) return;
    Object* result = python.call_function(import_listener, nullptr);
    if (result == nullptr) postpone_error();
    python.release(result);
}

}  // namespace stepleak::shim
