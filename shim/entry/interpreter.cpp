#include "entry/interpreter.hpp"

#include <sys/auxv.h>

#include <atomic>
#include <cstring>

#include "agent/agent.hpp"
#include "base/fixed_text.hpp"
#include "base/symbols.hpp"
#include "cpython/objects.hpp"
#include "cpython/spares.hpp"
#include "cpython/tracer.hpp"
#include "sources/sources.hpp"
#include "stacks/modules.hpp"
#include "stacks/unwind_rule.hpp"

namespace stepleak::shim {
namespace {

using format::Severity;

void join_interpreter() {
    start_reading_python();
    adopt_main_thread();
    wrap_python_allocators();
    find_python_spares();
    run_without_tracing(start_agent);
}

// A job may try again and again to import a module that is not installed.
bool has_new_modules() {
    static constinit std::atomic<std::size_t> most{0};
    const std::size_t count = field(py.PyImport_GetModuleDict(), offset::size);
    return count > most && most.exchange(count) < count;
}

int on_audit_event(const char* event, void* /*arguments*/, void* /*context*/) {
    // The job's every id() and open() comes through here.
    if (event[0] != 'i' && event[0] != 'c' && (event[0] != 's' || event[1] != 'o')) return 0;
    const bool is_import = std::strcmp(event, "import") == 0;
    if (python_stage == PythonStage::hooked && tracking) {
        const bool runs_main = std::string_view(event).starts_with("cpython.run_");
        if (runs_main || (is_import && python_is_embedded && py.Py_IsInitialized() != 0)) join_interpreter();
    }
    if (python_stage != PythonStage::running) return 0;
    if (is_import) {
        if (has_new_modules()) note_import();
        if (tracking) run_without_tracing(notice_import);
    } else if (std::strcmp(event, "socket.bind") == 0) {
        if (tracking) run_without_tracing(notice_import);  // No import need follow that of a server.
    } else if (std::strcmp(event, "cpython._PySys_ClearAuditHooks") == 0) {
        stop_reading_python();
    }
    return 0;
}

}  // namespace

void find_interpreter() {
    const char* (*get_version)() = nullptr;
    if (!resolve("Py_GetVersion", get_version)) return;
    std::string_view version = get_version();
    if (!connect_to_interpreter(version, on_audit_event)) {
        Text<300> message;
        message << "this build of Python " << take_until(version, " ")
                << " is not supported, so its lines, steps and small objects are not recorded;"
                   " use CPython 3.10 to 3.15 with the GIL";
        return report_problem(Severity::blind, message.view());
    }
    // A program with the interpreter linked into it keeps its frames.
    const AddressRange interpreter = range_of_module_at(reinterpret_cast<Address>(get_version));
    if (!python_is_embedded || !interpreter.contains(getauxval(AT_PHDR))) interpreter_code = interpreter;
    find_tracing_functions();
    watch_python_arenas();
}

void join_running_interpreter() {
    const bool is_first = python_stage == PythonStage::found;
    // An audit hook cannot be removed. It stays to tell when the interpreter ends.
    if (is_first && py.PySys_AddAuditHook(on_audit_event, nullptr) != 0) py.PyErr_Clear();
    wrap_python_allocators();
    start_reading_python();
    if (is_first) find_python_spares();
}

}  // namespace stepleak::shim
