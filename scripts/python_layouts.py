#!/usr/bin/env python3
"""Prints shim/cpython/layouts.hpp, from the headers of each supported CPython."""

import subprocess
import sys
import tempfile
from pathlib import Path

MINORS = range(10, 16)
SCRIPTS = Path(__file__).resolve().parent

# Those that a version has, in this order.
HEADERS = (
    *("Python.h", "stddef.h", "frameobject.h", "internal/pycore_frame.h", "internal/pycore_interpframe.h"),
    *("internal/pycore_dict.h", "internal/pycore_moduleobject.h", "internal/pycore_obmalloc.h"),
)

# The structures that have changed their names. Each entry holds from its version on, until the next.
NAMES = {
    "Frame": {10: "PyFrameObject", 11: "_PyInterpreterFrame"},
    "Loop": {10: "CFrame", 11: "_PyCFrame", 13: "void"},
}

Expressions = str | dict[int, str | None]

# PythonLayout's fields, in its order. `Type.member` is an offset, and None leaves the field out.
FIELDS: dict[str, Expressions] = {
    "thread.size": {10: "sizeof(PyThreadState)", 14: "PyThreadState.remote_debugger_support"},
    "thread.frame": {
        10: "PyThreadState.frame",
        11: "PyThreadState.cframe",
        13: "PyThreadState.current_frame",
    },
    "thread.loop_record": {10: "PyThreadState.cframe", 12: None},
    "thread.trace_function": "PyThreadState.c_tracefunc",
    "thread.tracing_depth": {10: "PyThreadState.tracing", 11: None},
    "loop.has_frame": {11: "1", 13: None},
    "loop.frame": {11: "Loop.current_frame", 13: None},
    "loop.previous": {10: "Loop.previous", 12: None},
    "frame.previous": {10: "Frame.f_back", 11: "Frame.previous"},
    "frame.code": {10: "Frame.f_code", 13: "Frame.f_executable"},
    "frame.position": {10: "Frame.f_lasti", 11: "Frame.prev_instr", 13: "Frame.instr_ptr"},
    "frame.globals": "Frame.f_globals",
    "frame.locals": "Frame.f_locals",
    "frame.variables": {10: "Frame.f_localsplus", 11: "Frame.localsplus"},
    "frame.stack_top": {10: "Frame.f_stackdepth", 11: "Frame.stacktop", 14: "Frame.stackpointer"},
    "frame.is_entry": {11: "Frame.is_entry", 12: None},
    "frame.owner": {12: "Frame.owner"},
    "code.file": "PyCodeObject.co_filename",
    "code.name": "PyCodeObject.co_name",
    "code.qualified_name": {10: "PyCodeObject.co_name", 11: "PyCodeObject.co_qualname"},
    "code.first_line": "PyCodeObject.co_firstlineno",
    "code.line_table": "PyCodeObject.co_linetable",
    "code.stack_size": "PyCodeObject.co_stacksize",
    "code.variable_names": {10: "PyCodeObject.co_varnames", 11: "PyCodeObject.co_localsplusnames"},
    "code.bytecode": {11: "PyCodeObject.co_code_adaptive"},
    "code.first_traceable": {11: "PyCodeObject._co_firsttraceable"},
    "ascii_data": "sizeof(PyASCIIObject)",
    "compact_data": "sizeof(PyCompactUnicodeObject)",
    "tuple_items": "PyTupleObject.ob_item",
    "type_qualified_name": "PyHeapTypeObject.ht_qualname",
    "generator_frame": {11: "PyGenObject.gi_iframe"},
}

# These must be the same in all versions that have them.
CONSTANTS: dict[str, Expressions] = {
    "type": "PyObject.ob_type",
    "size": "PyVarObject.ob_size",
    "type_name": "PyTypeObject.tp_name",
    "type_basic_size": "PyTypeObject.tp_basicsize",
    "type_item_size": "PyTypeObject.tp_itemsize",
    "type_deallocate": "PyTypeObject.tp_dealloc",
    "type_call_offset": "PyTypeObject.tp_vectorcall_offset",
    "type_call": "PyTypeObject.tp_call",
    "type_flags": "PyTypeObject.tp_flags",
    "type_traverse": "PyTypeObject.tp_traverse",
    "type_members": "PyTypeObject.tp_members",
    "type_base": "PyTypeObject.tp_base",
    "type_dict": "PyTypeObject.tp_dict",
    "type_dict_offset": "PyTypeObject.tp_dictoffset",
    "type_allocate": "PyTypeObject.tp_alloc",
    "type_mro": "PyTypeObject.tp_mro",
    "list_items": "PyListObject.ob_item",
    "float_value": "PyFloatObject.ob_fval",
    "set_used": "PySetObject.used",
    "dict_keys": "PyDictObject.ma_keys",
    "dict_values": "PyDictObject.ma_values",
    "keys_log2_index_bytes": {11: "PyDictKeysObject.dk_log2_index_bytes"},
    "keys_entry_count": {11: "PyDictKeysObject.dk_nentries"},
    "keys_indices": {11: "PyDictKeysObject.dk_indices"},
    "module_dict": "PyModuleObject.md_dict",
    "function_name": "PyFunctionObject.func_qualname",
    "function_code": "PyFunctionObject.func_code",
    "function_defaults": "PyFunctionObject.func_defaults",
    "function_keyword_defaults": "PyFunctionObject.func_kwdefaults",
    "function_closure": "PyFunctionObject.func_closure",
    "builtin_definition": "PyCFunctionObject.m_ml",
    "builtin_self": "PyCFunctionObject.m_self",
    "definition_function": "PyMethodDef.ml_meth",
    "definition_flags": "PyMethodDef.ml_flags",
    "frame_object_data": {11: "PyFrameObject.f_frame"},
    "int_digits": {10: "PyLongObject.ob_digit", 12: "PyLongObject.long_value.ob_digit"},
    "str_state": "PyASCIIObject.state",
    "bytes_data": "PyBytesObject.ob_sval",
    "bytearray_data": "PyByteArrayObject.ob_bytes",
    "pool_block_count": {12: "struct pool_header.ref"},
    "pool_free_list": {12: "struct pool_header.freeblock"},
    "pool_size_class": {12: "struct pool_header.szidx"},
    "pool_next_place": {12: "struct pool_header.nextoffset"},
    "pool_last_place": {12: "struct pool_header.maxnextoffset"},
}
MARKERS = {10: "record_per_frame", 11: "record_per_entry", 12: "entry_frame"}


def in_force(by_version: dict[int, str | None] | dict[int, str], minor: int) -> str | None:
    return next((by_version[since] for since in sorted(by_version, reverse=True) if since <= minor), None)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def measure(minor: int) -> dict[str, int]:
    lines = [f"#if __has_include(<{header}>)\n#include <{header}>\n#endif" for header in HEADERS]
    lines += [f"typedef {in_force(names, minor)} {alias};" for alias, names in NAMES.items()]
    lines.append("int main(void) {")
    for name, expressions in (FIELDS | CONSTANTS).items():
        expression = expressions if isinstance(expressions, str) else in_force(expressions, minor)
        if expression:
            value = f"offsetof({expression.replace('.', ', ', 1)})" if "." in expression else expression
            lines.append(f'printf("{name} %zu\\n", (size_t){value});')
    python = output_of(SCRIPTS / "python-for", f"3.{minor}")
    include = output_of(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))")
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "probe.c"), Path(folder, "probe")
        source.write_text("\n".join([*lines, "}"]))
        output_of(
            "cc", "-O", "-DPy_BUILD_CORE", f"-I{include}", f"-I{include}/internal", source, "-o", program
        )
        return {name: int(value) for name, value in map(str.split, output_of(program).splitlines())}


def entry(minor: int, values: dict[str, int]) -> str:
    groups: dict[str, list[str]] = {}
    for name in filter(values.__contains__, FIELDS):
        group, _, field = name.rpartition(".")
        if group == "frame":
            groups.setdefault("loop", [])
        groups.setdefault(group, []).append(f".{field} = {'true' if field == 'has_frame' else values[name]}")
    groups["loop"].insert(0, f".marker = LoopMarker::{in_force(MARKERS, minor)}")
    parts = [f".minor_version = {minor}"]
    parts += [
        f".{group} = {{{', '.join(fields)}}}" if group else ", ".join(fields)
        for group, fields in groups.items()
    ]
    return "    {" + ",\n     ".join(parts) + "},"


def constant(name: str, versions: list[dict[str, int]]) -> str:
    values = {version[name] for version in versions if name in version}
    if len(values) != 1:
        sys.exit(f"{name} is no longer the same in all versions; make it a field of PythonLayout")
    return f"inline constexpr int {name} = {values.pop()};"


def main() -> None:
    versions = {minor: measure(minor) for minor in MINORS}
    entries = "\n".join(entry(minor, values) for minor, values in versions.items())
    constants = "\n".join(constant(name, [*versions.values()]) for name in CONSTANTS)
    print(f"""\
// Generated from each CPython's headers by scripts/python_layouts.py. Include cpython/layout.hpp instead.
#pragma once

#include <array>

#include "cpython/layout_fields.hpp"

// clang-format off
namespace stepleak::shim {{

inline constexpr std::array<PythonLayout, {len(versions)}> python_layouts = {{{{
{entries}
}}}};

namespace offset {{
{constants}
}}  // namespace offset

}}  // namespace stepleak::shim
// clang-format on""")


if __name__ == "__main__":
    main()
