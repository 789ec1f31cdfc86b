"""Loads the agent's embedded modules without the import system, so that the job cannot see them.

They import one another with relative imports. They may import anything else only if the job is sure to
have it already, which for the modules that every interpreter loads means `sys` alone.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Namespace: "Any" = type(sys.implementation)  # types.SimpleNamespace


def load_startup(bridge: "dict[str, Any]", frameworks: "dict[str, Any]") -> "Any":
    package = Namespace(bridge=Namespace(**bridge), frameworks=Namespace(**frameworks))
    job_builtins = vars(sys.modules["builtins"])
    job_import = job_builtins["__import__"]

    def load(name: str) -> "Any":
        if name not in vars(package):
            # With no __name__, Dynamo does not try to import the module of a hook that it traces.
            module = Namespace(__builtins__=agent_builtins)
            exec(package.bridge.compile_module(name), vars(module))
            setattr(package, name, module)
        return getattr(package, name)

    def import_module(
        name: str, scope: "Any" = None, inner_scope: "Any" = None, names: "Any" = (), level: int = 0
    ) -> "Any":
        if name == "__future__":
            return Namespace(annotations=None)
        if level == 0:
            return job_import(name, scope, inner_scope, names)
        if name:
            return load(name)
        for module in names:
            load(module)
        return package

    agent_builtins = {**job_builtins, "__import__": import_module}
    return load("startup")


def start(bridge: "dict[str, Any]", frameworks: "dict[str, Any]") -> "dict[str, Any] | None":
    """Start the agent, and give the functions that the shim calls. An exception is one of the job's."""
    try:
        functions: dict[str, Any] = load_startup(bridge, frameworks).start()
    except Exception as error:
        entry = error.__traceback__
        while entry is not None and entry.tb_frame.f_code.co_filename.startswith(("<stepleak>", "<frozen")):
            entry = entry.tb_next
        if entry is not None:
            raise  # By a signal handler.
        return None
    return functions
