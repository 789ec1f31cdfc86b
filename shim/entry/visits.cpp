#include "entry/visits.hpp"

#include <pthread.h>

#include <atomic>

#include "base/system.hpp"
#include "cpython/interpreter.hpp"

namespace stepleak::shim {
namespace {

constexpr int patience_ms = 50;

enum class Visitor : std::uint8_t { none, waiting, dismissed, at_work };

constinit std::atomic<void (*)()> wanted{nullptr};
constinit std::atomic<bool> is_queued{false};
constinit std::atomic<Visitor> visitor{Visitor::none};

bool is_interpreter_up() {
    return (python_stage == PythonStage::found || python_stage == PythonStage::running) &&
           py.Py_IsInitialized() != 0;
}

// So the main thread neither forks nor ends the interpreter while the shim has a thread.
void see_visitor_off() {
    if (Visitor waiting = Visitor::waiting;
        !visitor.compare_exchange_strong(waiting, Visitor::dismissed) && waiting == Visitor::none)
        return;
    const Address state = py.PyEval_SaveThread();
    while (visitor != Visitor::none) sleep_for(millisecond / 2);
    py.PyEval_RestoreThread(state);
}

int visit_on_main_thread(void* /*context*/) {
    const int saved_errno = errno;
    see_visitor_off();
    is_queued = false;
    if (is_interpreter_up() && py.PyInterpreterState_Get() == py.PyInterpreterState_Main()) {
        wanted.load()();
        adopt_main_thread();
    }
    errno = saved_errno;
    return 0;
}

void* visit_on_own_thread(void* /*context*/) {
    for (int waited = 0; waited < patience_ms && visitor == Visitor::waiting; ++waited)
        sleep_for(millisecond);
    if (Visitor waiting = Visitor::waiting;
        visitor.compare_exchange_strong(waiting, Visitor::at_work) && is_queued && is_interpreter_up()) {
        const int state = py.PyGILState_Ensure();
        wanted.load()();
        py.PyGILState_Release(state);
    }
    visitor = Visitor::none;
    return nullptr;
}

bool has_other_threads() {
    int threads = 0;
    for_each_entry("/proc/self/task", [&threads](const FolderEntry& /*entry*/) { ++threads; });
    return threads > 1;
}

}  // namespace

bool request_visit(void (*work)()) {
    if (!is_interpreter_up()) return false;
    wanted = work;
    if (!is_queued.exchange(true) && py.Py_AddPendingCall(visit_on_main_thread, nullptr) != 0)
        is_queued = false;
    return true;
}

bool visit_from_own_thread_if_need_be() {
    if (Visitor none = Visitor::none;
        !has_other_threads() || !visitor.compare_exchange_strong(none, Visitor::waiting))
        return false;
    if (pthread_t thread{}; pthread_create(&thread, nullptr, visit_on_own_thread, nullptr) == 0) {
        pthread_detach(thread);
        return true;
    }
    visitor = Visitor::none;
    return false;
}

void forget_visiting_thread() { visitor = Visitor::none; }

}  // namespace stepleak::shim
