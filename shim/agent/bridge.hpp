// What the functions that the shim gives the agent have in common.
#pragma once

#include <span>

#include "cpython/objects.hpp"

namespace stepleak::shim {

// PyMethodDef
struct Method {
    const char* name;
    Address (*function)(Address self, Address arguments, Address keywords);
    int flags = 0x3;  // METH_VARARGS | METH_KEYWORDS
    const char* documentation = nullptr;
};

inline Address none() { return py.Py_BuildValue(""); }

// The agent lets only the job's own exceptions out: those of signal handlers that ran inside it. They
// are raised again at the job's next instruction.
void postpone_error();

// Those that frameworks.pyi describes.
std::span<Method> framework_methods();

}  // namespace stepleak::shim
