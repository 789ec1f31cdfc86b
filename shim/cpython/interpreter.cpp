#include "cpython/interpreter.hpp"

#include <sys/syscall.h>

#include "base/fixed_text.hpp"
#include "base/symbols.hpp"

namespace stepleak::shim {
namespace {

constinit AuditHook hook_to_add = nullptr;
void (*suspend_tracing)(Address state) = nullptr;
void (*resume_tracing)(Address state) = nullptr;

const PythonLayout* layout_for(std::string_view version) {
    if (contains(version, "free-threading")) return nullptr;
    if (take_until(version, ".") != "3") return nullptr;
    const std::uint64_t minor = take_number(version).value_or(0);
    // Until 3.13, a build with Py_TRACE_REFS has a longer object header.
    if (minor < 13 && find_global_symbol("PyModule_Create2TraceRefs") != nullptr) return nullptr;
    for (const PythonLayout& layout : python_layouts) {
        if (static_cast<std::uint64_t>(layout.minor_version) == minor) return &layout;
    }
    return nullptr;
}

bool resolve_api() {
#define STEPLEAK_RESOLVE(name, ...) \
    if (!resolve(#name, py.name)) return false;
    STEPLEAK_PYTHON_FUNCTIONS(STEPLEAK_RESOLVE)
    return (resolve("PyThreadState_GetUnchecked", py.state_with_gil) ||
            resolve("_PyThreadState_UncheckedGet", py.state_with_gil)) &&
           resolve("PyCode_Type", py.code_type) && resolve("PyUnicode_Type", py.str_type) &&
           resolve("PyType_Type", py.type_type) && resolve("_Py_NoneStruct", py.none);
}

int& tracing_depth(Address state) {
    return *reinterpret_cast<int*>(state + python_layout.thread.tracing_depth);
}

}  // namespace

bool connect_to_interpreter(std::string_view version, AuditHook audit_hook) {
    const PythonLayout* layout = layout_for(version);
    if (layout == nullptr || !resolve_api()) return false;
    python_layout = *layout;
    if (!resolve("PyThreadState_EnterTracing", suspend_tracing) ||
        !resolve("PyThreadState_LeaveTracing", resume_tracing)) {
        suspend_tracing = [](Address state) { ++tracing_depth(state); };
        resume_tracing = [](Address state) { --tracing_depth(state); };
    }
    std::array<char, 1024> buffer{};
    const std::string_view program = read_link("/proc/self/exe", buffer);
    python_is_embedded = !program.empty() && !last_piece(program, "/").starts_with("python");
    hook_to_add = audit_hook;
    python_stage = PythonStage::found;
    return true;
}

// Adding the hook any earlier would allocate its record before -X dev has replaced the allocator, which
// then aborts on freeing it.
void poll_interpreter_start(const Inside& /*inside*/) {
    PythonStage found = PythonStage::found;
    if (python_stage.load(std::memory_order_acquire) != found || is_attached ||
        py.PyGILState_GetThisThreadState() == 0)
        return;
    if (py.state_with_gil() != 0 && python_stage.compare_exchange_strong(found, PythonStage::hooked))
        py.PySys_AddAuditHook(hook_to_add, nullptr);
}

bool is_python_running() { return python_stage == PythonStage::running && py.Py_IsInitialized() != 0; }

bool holds_gil() {
    return is_python_running() && py.state_with_gil() != 0 &&
           py.state_with_gil() == py.PyGILState_GetThisThreadState();
}

void run_without_tracing(void (*work)()) {
    const Address state = py.state_with_gil();
    suspend_tracing(state);
    work();
    resume_tracing(state);
}

void start_reading_python() {
    python_stage = PythonStage::running;
    get_python_state = py.PyGILState_GetThisThreadState;
}

// Only the first thread's state is known to last until shutdown.
void adopt_main_thread() {
    if (!python_is_embedded && python_stage == PythonStage::running)
        this_thread.main_python_state = py.PyGILState_GetThisThreadState();
}

void stop_reading_python() {
    if (python_stage == PythonStage::running) python_stage = PythonStage::ended;
    get_python_state = nullptr;
    this_thread.main_python_state = 0;
    const Nanoseconds deadline = monotonic_time() + 2 * second;
    for (const ThreadRecord* record = first_thread_record(); record != nullptr; record = record->next) {
        while (record->reads_python && monotonic_time() < deadline) system_call(SYS_sched_yield);
    }
}

}  // namespace stepleak::shim
