#include "cpython/tracer.hpp"

#include "base/symbols.hpp"
#include "cpython/objects.hpp"

namespace stepleak::shim {
namespace {

void (*set_in_own_thread)(Tracer, Address object) = nullptr;
void (*set_in_all_threads)(Tracer, Address object) = nullptr;           // From 3.12.
int (*set_in_thread)(Address state, Tracer, Address object) = nullptr;  // Until then.

bool is_set_in(Address thread_state, Tracer tracer) {
    return field<Tracer>(thread_state, python_layout.thread.trace_function) == tracer;
}

bool has_other_tracer(Tracer own) {
    bool found = false;
    for_each_thread([&](Address state) { found |= !is_set_in(state, nullptr) && !is_set_in(state, own); });
    return found;
}

void set_everywhere(Tracer tracer) {
    if (python_at_least(12)) return set_in_all_threads(tracer, 0);
    for_each_thread([&](Address state) {
        if (set_in_thread(state, tracer, 0) != 0) py.PyErr_Clear();
    });
}

}  // namespace

void find_tracing_functions() {
    const bool has_all = python_at_least(12) ? resolve("PyEval_SetTraceAllThreads", set_in_all_threads)
                                             : resolve("_PyEval_SetTrace", set_in_thread);
    if (has_all) resolve("PyEval_SetTrace", set_in_own_thread);
}

bool install_tracer(Tracer tracer) {
    if (set_in_own_thread == nullptr || has_other_tracer(tracer)) return false;
    set_everywhere(tracer);
    return true;
}

bool has_tracer(Tracer tracer) { return is_set_in(py.state_with_gil(), tracer); }

// From 3.12, all threads run slower while one has a tracer, even one that only waits.
void remove_tracer(Tracer tracer) {
    if (!has_other_tracer(tracer)) return set_everywhere(nullptr);
    if (is_set_in(py.state_with_gil(), tracer)) set_in_own_thread(nullptr, 0);
}

}  // namespace stepleak::shim
