// The job's interpreter: its functions, and how far it has got between start-up and shutdown.
#pragma once

#include <atomic>
#include <cstddef>
#include <string_view>
#include <type_traits>

#include "base/guards.hpp"
#include "cpython/layout.hpp"

namespace stepleak::shim {

using AuditHook = int (*)(const char* event, void* arguments, void* context);

// The shim links to no Python, so it looks these up. An Address is an object or a state.
// clang-format off
#define STEPLEAK_PYTHON_FUNCTIONS(X)                                                    \
    X(PyArg_ParseTuple,              int(Address, const char*, ...))                    \
    X(PyCFunction_NewEx,             Address(void* definition, Address, Address))       \
    X(PyDict_GetItemString,          Address(Address, const char*))                     \
    X(PyDict_Next,                   int(Address, std::ptrdiff_t*, Address*, Address*)) \
    X(PyDict_SetItemString,          int(Address, const char*, Address))                \
    X(PyErr_Clear,                   void())                                            \
    X(PyErr_Fetch,                   void(Address*, Address*, Address*))                \
    X(PyErr_Restore,                 void(Address, Address, Address))                   \
    X(PyEval_EvalCode,               Address(Address, Address, Address))                \
    X(PyEval_RestoreThread,          void(Address))                                     \
    X(PyEval_SaveThread,             Address())                                         \
    X(PyGILState_Ensure,             int())                                             \
    X(PyGILState_GetThisThreadState, Address())                                         \
    X(PyGILState_Release,            void(int))                                         \
    X(PyImport_GetModuleDict,        Address())                                         \
    X(PyInterpreterState_Get,        Address())                                         \
    X(PyInterpreterState_Main,       Address())                                         \
    X(PyInterpreterState_ThreadHead, Address(Address))                                  \
    X(PyList_Append,                 int(Address, Address))                             \
    X(PyMem_GetAllocator,            void(int domain, void* allocator))                 \
    X(PyMem_SetAllocator,            void(int domain, void* allocator))                 \
    X(PyObject_Call,                 Address(Address, Address, Address))                \
    X(PyObject_CallFunction,         Address(Address, const char*, ...))                \
    X(PyObject_GetArenaAllocator,    void(void* allocator))                             \
    X(PyObject_GetAttrString,        Address(Address, const char*))                     \
    X(PyObject_HasAttr,              int(Address, Address))                             \
    X(PyObject_SetArenaAllocator,    void(void* allocator))                             \
    X(PySys_AddAuditHook,            int(AuditHook, void*))                             \
    X(PyThreadState_Next,            Address(Address))                                  \
    X(PyTuple_New,                   Address(std::ptrdiff_t))                           \
    X(PyType_IsSubtype,              int(Address, Address))                             \
    X(PyUnicode_FromString,          Address(const char*))                              \
    X(Py_AddPendingCall,             int(int (*)(void*), void*))                        \
    X(Py_BuildValue,                 Address(const char*, ...))                         \
    X(Py_CompileString,              Address(const char*, const char*, int))            \
    X(Py_DecRef,                     void(Address))                                     \
    X(Py_IsInitialized,              int())
// clang-format on

struct PythonApi {
#define STEPLEAK_MEMBER(name, ...) std::add_pointer_t<__VA_ARGS__> name;
    STEPLEAK_PYTHON_FUNCTIONS(STEPLEAK_MEMBER)
#undef STEPLEAK_MEMBER
    Address (*state_with_gil)();
    Address code_type;
    Address str_type;
    Address type_type;
    Address none;
};

inline constinit PythonApi py{};

// Fills in `py` and `python_layout`, at start-up and without the lock. False if this build is not supported.
// `audit_hook` is added once the interpreter has a thread: see poll_interpreter_start.
bool connect_to_interpreter(std::string_view version, AuditHook audit_hook);

// Hooks call this, without the lock, since nothing else tells the shim that the interpreter is starting.
void poll_interpreter_start(const Inside&);

enum class PythonStage : std::uint8_t { absent, found, hooked, running, ended };
inline constinit std::atomic<PythonStage> python_stage{PythonStage::absent};

// In a program of another kind, which may go on after its interpreter has ended.
inline constinit bool python_is_embedded = false;

// True from the job's first line until the interpreter shuts down.
bool is_python_running();
bool holds_gil();

// Runs `work`, with the GIL held, where the job's profiler and coverage do not see it.
void run_without_tracing(void (*work)());

// Frames are read only between these two calls. Shutdown frees the states of threads that may still run.
void start_reading_python();
void adopt_main_thread();  // Call it on that thread, in between.
void stop_reading_python();

// PyGILState_GetThisThreadState, while frames may be read.
inline constinit std::atomic<Address (*)()> get_python_state{nullptr};

// The calling thread's PyThreadState, or 0.
inline Address own_python_state() {
    if (this_thread.main_python_state != 0) [[likely]]
        return this_thread.main_python_state;
    const auto get = get_python_state.load(std::memory_order_acquire);
    return get != nullptr ? get() : 0;
}

// The same for a thread that may lack the GIL. Shutdown frees the states of daemon threads that are still
// running, so it waits until none of these is left.
class OwnPythonState {
public:
    OwnPythonState() : state_(this_thread.main_python_state) {
        if (state_ != 0 || get_python_state.load(std::memory_order_relaxed) == nullptr) return;
        record_ = claim_thread_record();
        if (record_ == nullptr) return;
        record_->reads_python = true;
        const auto get = get_python_state.load();
        state_ = get != nullptr ? get() : 0;
    }
    ~OwnPythonState() {
        if (record_ != nullptr) record_->reads_python.store(false, std::memory_order_release);
    }
    OwnPythonState(const OwnPythonState&) = delete;
    OwnPythonState& operator=(const OwnPythonState&) = delete;

    [[nodiscard]] Address get() const { return state_; }

private:
    Address state_;
    ThreadRecord* record_ = nullptr;
};

}  // namespace stepleak::shim
