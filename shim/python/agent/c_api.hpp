// The part of CPython's stable ABI that the agent's bridge calls. The shim links to no Python.
#pragma once

#include <sys/types.h>

#include "base/symbols.hpp"

namespace stepleak::shim::c_api {

struct Object;

// PyMethodDef
struct Method {
    const char* name;
    Object* (*function)(Object* self, Object* arguments, Object* keywords);
    int flags = 0x3;  // METH_VARARGS | METH_KEYWORDS
    const char* documentation = nullptr;
};

inline constexpr int file_input = 257;  // Py_file_input

template <typename Signature>
struct Function {
    const char* name;
    Signature* address = nullptr;

    bool find() {
        address = reinterpret_cast<Signature*>(find_global_symbol(name));
        return address != nullptr;
    }

    template <typename... Arguments>
    auto operator()(Arguments... arguments) const {
        return address(arguments...);
    }
};

struct Functions {
    Function<int(int (*)(void*), void*)> add_pending_call{"Py_AddPendingCall"};
    Function<Object*(const char*, ...)> build_value{"Py_BuildValue"};
    Function<Object*(Object*, Object*, Object*)> call{"PyObject_Call"};
    Function<Object*(Object*, const char*, ...)> call_function{"PyObject_CallFunction"};
    Function<void()> clear_error{"PyErr_Clear"};
    Function<Object*(const char*, const char*, int)> compile{"Py_CompileString"};
    Function<void*()> current_interpreter{"PyInterpreterState_Get"};
    Function<Object*(Object*, const char*)> dict_item{"PyDict_GetItemString"};
    Function<Object*(Object*, Object*, Object*)> evaluate{"PyEval_EvalCode"};
    Function<void(Object**, Object**, Object**)> fetch_error{"PyErr_Fetch"};
    Function<Object*()> builtins{"PyEval_GetBuiltins"};
    Function<Object*(Method*, Object*, Object*)> new_function{"PyCFunction_NewEx"};
    Function<int(Object*, const char*, ...)> parse{"PyArg_ParseTuple"};
    Function<void(Object*)> release{"Py_DecRef"};
    Function<void(Object*, Object*, Object*)> restore_error{"PyErr_Restore"};
    Function<int(Object*, const char*, Object*)> set_dict_item{"PyDict_SetItemString"};

    bool find() {
        return add_pending_call.find() && build_value.find() && call.find() && call_function.find() &&
               clear_error.find() && compile.find() && current_interpreter.find() && dict_item.find() &&
               evaluate.find() && fetch_error.find() && builtins.find() && new_function.find() &&
               parse.find() && release.find() && restore_error.find() && set_dict_item.find();
    }
};

}  // namespace stepleak::shim::c_api
