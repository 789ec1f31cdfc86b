// Runs the agent's Python modules, and gives them the functions that bridge.pyi describes.
#include "agent/agent.hpp"

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "agent/bridge.hpp"
#include "agent/sources.hpp"
#include "cpython/collector.hpp"
#include "cpython/objects.hpp"
#include "dump/dump.hpp"
#include "ledger/arrays.hpp"
#include "recorder/polling.hpp"
#include "recorder/recorder.hpp"
#include "sources/sources.hpp"

namespace stepleak::shim {
namespace {

constexpr int file_input = 257;  // Py_file_input

constinit Address agent_interpreter = 0;
constinit Address agent = 0;  // What startup.py's start() gives.
constinit bool has_failed = false;
constinit Address import_listener = 0;
constinit Address rest_listener = 0;
constinit Address model_listener = 0;
constinit Address model_description = 0;

// An exception taken out of the interpreter, so that other Python code can run.
struct HeldError {
    Address type = 0;
    Address value = 0;
    Address traceback = 0;

    void take() { py.PyErr_Fetch(&type, &value, &traceback); }

    void restore() {
        py.PyErr_Restore(type, value, traceback);
        *this = {};
    }

    void drop() {
        for (Address part : {type, value, traceback}) py.Py_DecRef(part);
        *this = {};
    }
};

constinit HeldError postponed_error;

Address compile_source(std::string_view name) {
    for (const AgentSource& source : agent_sources) {
        if (name == source.name) return py.Py_CompileString(source.text, source.file, file_input);
    }
    return none();
}

// The agent's objects belong to one interpreter, and the others may have a GIL of their own.
Address ask_listener(Address listener) {
    if (listener == 0 || py.PyInterpreterState_Get() != agent_interpreter) return 0;
    Address result = py.PyObject_CallFunction(listener, nullptr);
    if (result == 0) postpone_error();
    return result;
}

void call_listener(Address listener) { py.Py_DecRef(ask_listener(listener)); }

namespace bridge {

Address compile_module(Address /*self*/, Address arguments, Address /*keywords*/) {
    const char* name = nullptr;
    return py.PyArg_ParseTuple(arguments, "s", &name) != 0 ? compile_source(name) : 0;
}

Address reach_boundary(Address /*self*/, Address arguments, Address /*keywords*/) {
    std::uint8_t boundary = 0;
    const char* label = "";
    if (py.PyArg_ParseTuple(arguments, "b|y", &boundary, &label) == 0) return 0;
    return py.Py_BuildValue("I", shim::reach_boundary({static_cast<Boundary>(boundary), label}));
}

Address reach_step(Address /*self*/, Address arguments, Address /*keywords*/) {
    const char* kind = nullptr;
    Address ignored = 0;
    if (py.PyArg_ParseTuple(arguments, "s|O", &kind, &ignored) == 0) return 0;
    shim::reach_step(kind);
    return none();
}

Address reach_task(Address /*self*/, Address /*arguments*/, Address /*keywords*/) {
    shim::reach_task();
    return none();
}

Address confirm_trial(Address /*self*/, Address arguments, Address /*keywords*/) {
    std::uint32_t sequence = 0;
    const char* what = nullptr;
    if (py.PyArg_ParseTuple(arguments, "Iy", &sequence, &what) == 0) return 0;
    shim::confirm_trial(sequence, what);
    return none();
}

Address add_graph_to_next_boundary(Address /*self*/, Address /*arguments*/, Address /*keywords*/) {
    shim::add_graph_to_next_boundary();
    return none();
}

Address listen_for_rests(Address /*self*/, Address arguments, Address /*keywords*/) {
    Address listener = 0;
    if (py.PyArg_ParseTuple(arguments, "O", &listener) == 0) return 0;
    rest_listener = py.Py_BuildValue("O", listener);
    on_rest = [](void* /*context*/) {
        if (holds_gil()) run_without_tracing([] { call_listener(rest_listener); });
        return 0;
    };
    return none();
}

Address describe_models_with(Address /*self*/, Address arguments, Address /*keywords*/) {
    Address listener = 0;
    if (py.PyArg_ParseTuple(arguments, "OO", &listener, &module_call_code) == 0) return 0;
    model_listener = py.Py_BuildValue("O", listener);
    describe_models = [] {
        run_without_tracing([] { model_description = ask_listener(model_listener); });
        return std::exchange(model_description, 0);
    };
    return none();
}

Address write_property(Address /*self*/, Address arguments, Address /*keywords*/) {
    const char* key = nullptr;
    const char* value = nullptr;
    if (py.PyArg_ParseTuple(arguments, "sy", &key, &value) == 0) return 0;
    {
        const Inside inside;
        if (const Locked locked; locked) {
            shim::write_property(locked, key, value);
            flush_dump(locked);
        }
    }
    return none();
}

Address write_problem(Address /*self*/, Address arguments, Address /*keywords*/) {
    const char* cause_and_remedy = nullptr;
    int is_blind = 0;
    if (py.PyArg_ParseTuple(arguments, "y|p", &cause_and_remedy, &is_blind) == 0) return 0;
    report_problem(is_blind != 0 ? format::Severity::blind : format::Severity::note, cause_and_remedy);
    return none();
}

// `calls` is the tuple of arguments that was given to surround.
Address call_between(Address calls, Address arguments, Address keywords) {
    Address before = 0;
    Address function = 0;
    Address after = 0;
    int wants_result = 0;
    if (py.PyArg_ParseTuple(calls, "OOO|p", &before, &function, &after, &wants_result) == 0) return 0;

    Address ready = py.PyObject_CallFunction(before, nullptr);
    Address result = ready != 0 ? py.PyObject_Call(function, arguments, keywords) : 0;
    py.Py_DecRef(ready);

    HeldError error;
    error.take();
    Address done = wants_result != 0 ? py.PyObject_CallFunction(after, "(O)", result != 0 ? result : py.none)
                                     : py.PyObject_CallFunction(after, "i", result != 0 ? 1 : 0);
    if (done == 0) {
        error.drop();
        py.Py_DecRef(result);
        return 0;
    }
    py.Py_DecRef(done);
    error.restore();
    return result;
}

Address surround(Address /*self*/, Address arguments, Address /*keywords*/) {
    static constinit Method method{"call", call_between};
    return py.PyCFunction_NewEx(&method, arguments, 0);
}

Address call_finalizer(Address function, Address arguments, Address keywords) {
    Address result = py.PyObject_Call(function, arguments, keywords);
    if (result == 0) postpone_error();
    py.Py_DecRef(result);
    return none();
}

Address as_finalizer(Address /*self*/, Address arguments, Address /*keywords*/) {
    static constinit Method method{"finalize", call_finalizer};
    Address function = 0;
    if (py.PyArg_ParseTuple(arguments, "O", &function) == 0) return 0;
    return py.PyCFunction_NewEx(&method, function, 0);
}

Address is_recording(Address /*self*/, Address /*arguments*/, Address /*keywords*/) {
    return tracking.load(std::memory_order_relaxed) ? py.Py_BuildValue("i", 1) : none();
}

// gc.get_objects() would give a reference to everything, even to a tuple that another thread is still
// building.
Address instances_of(Address /*self*/, Address arguments, Address /*keywords*/) {
    Address type = 0;
    if (py.PyArg_ParseTuple(arguments, "O!", py.type_type, &type) == 0) return 0;
    const Address instances = py.Py_BuildValue("[]");
    const std::optional collector = find_collector([](Address place) {
        Address word = 0;
        return copy_checked(&word, place, sizeof word) ? word : 0;
    });
    if (instances == 0 || !collector) return instances;
    for (const Address head :
         {collector->heads[0], collector->heads[1], collector->heads[2], collector->frozen_head}) {
        for (Address link = field(head, 0) & link_mask; link != head; link = field(link, 0) & link_mask) {
            const Address object = link - offset::gc_header;
            if (py.PyType_IsSubtype(type_of(object), type) != 0 && field(object, 0) != 0 &&
                py.PyList_Append(instances, object) != 0)
                py.PyErr_Clear();
        }
    }
    return instances;
}

constinit std::array methods = {
    Method{"add_graph_to_next_boundary", add_graph_to_next_boundary},
    Method{"as_finalizer", as_finalizer},
    Method{"compile_module", compile_module},
    Method{"confirm_trial", confirm_trial},
    Method{"describe_models_with", describe_models_with},
    Method{"instances_of", instances_of},
    Method{"is_recording", is_recording},
    Method{"listen_for_rests", listen_for_rests},
    Method{"reach_boundary", reach_boundary},
    Method{"reach_step", reach_step},
    Method{"reach_task", reach_task},
    Method{"surround", surround},
    Method{"write_problem", write_problem},
    Method{"write_property", write_property},
};

}  // namespace bridge

Address with_functions(Address contents, std::span<Method> methods) {
    for (Method& method : contents != 0 ? methods : std::span<Method>()) {
        Address function = py.PyCFunction_NewEx(&method, 0, 0);
        if (function != 0) py.PyDict_SetItemString(contents, method.name, function);
        py.Py_DecRef(function);
    }
    return contents;
}

// The contents of the module `bridge`, as a dict.
Address make_bridge() {
    Address contents = py.Py_BuildValue("{sisi}", "CONSTRUCTION", static_cast<int>(Boundary::construction),
                                        "EXIT", static_cast<int>(Boundary::exit));
    return with_functions(contents, bridge::methods);
}

// Gives the agent, None if it fails, or null with an exception set. What is made here lives as long as the
// process.
Address run_loader() {
    // The running frame's may be others: namedtuple evaluates its code with none.
    const Address builtins = py.PyDict_GetItemString(py.PyImport_GetModuleDict(), "builtins");
    if (builtins == 0) return py.none;
    Address code = compile_source("__init__");
    if (code == 0) return 0;
    Address globals = py.Py_BuildValue("{sO}", "__builtins__", builtins);
    if (globals == 0 || py.PyEval_EvalCode(code, globals, globals) == 0) return 0;
    return py.PyObject_CallFunction(py.PyDict_GetItemString(globals, "start"), "(NN)", make_bridge(),
                                    with_functions(py.Py_BuildValue("{}"), framework_methods()));
}

// A running job's signal handlers may raise an exception at any point, which is the job's to get.
void handle_failed_start() {
    HeldError error;
    error.take();
    const std::string_view kind = error.type != 0 ? c_name_of(error.type) : "";
    if (!is_attached || kind.empty() || kind == "RecursionError" || kind == "MemoryError")
        return error.drop();
    error.restore();
    postpone_error();
}

// Dynamo compiles every frame that starts inside a compiled function. Null if the job has not loaded it.
Address find_frame_handler_setter() {
    if (py.PyDict_GetItemString(py.PyImport_GetModuleDict(), "torch._dynamo.eval_frame") == 0) return 0;
    Address object = py.PyDict_GetItemString(py.PyImport_GetModuleDict(), "torch._C");
    for (const char* name : {"_dynamo", "eval_frame", "set_eval_frame"})
        object = object != 0 ? dict_item(field(object, offset::module_dict), name) : 0;
    return object;
}

}  // namespace

void postpone_error() {
    postponed_error.drop();
    postponed_error.take();
    const auto raise = [](void* /*unused*/) {
        if (postponed_error.type == 0) return 0;
        postponed_error.restore();
        return -1;
    };
    py.Py_AddPendingCall(+raise, nullptr);
}

void start_agent() {
    agent_interpreter = py.PyInterpreterState_Get();
    const Address started = run_loader();
    if (started != 0 && started != py.none) {
        agent = started;
        import_listener = dict_item(agent, "notice_import");
        return;
    }
    if (started == 0) handle_failed_start();
    if (started == 0 && is_attached) return;
    has_failed = true;
    report_problem(format::Severity::note,
                   "stepleak's agent did not start in this interpreter, so steps and trials are not found. "
                   "Use CPython 3.10 to 3.15, or call stepleak.step() in the loop.");
}

void notice_import() { call_listener(import_listener); }

void run_agent(void (*work)()) {
    const Address set_handler = find_frame_handler_setter();
    const Address handler = set_handler != 0 ? py.PyObject_CallFunction(set_handler, "(O)", py.none) : 0;
    py.PyErr_Clear();
    run_without_tracing(work);
    if (handler != 0) py.Py_DecRef(py.PyObject_CallFunction(set_handler, "(N)", handler));
    py.PyErr_Clear();
}

bool bring_agent_up_to_date() {
    if (agent == 0 && !has_failed) start_agent();
    const Address is_done = ask_listener(dict_item(agent, "catch_up"));
    const bool result = has_failed || (is_done != 0 && natural_number(is_done) == 1);
    py.Py_DecRef(is_done);
    return result;
}

void forget_agents_last_recording() { call_listener(dict_item(agent, "forget")); }

void let_agent_go() { call_listener(dict_item(agent, "let_go")); }

}  // namespace stepleak::shim
