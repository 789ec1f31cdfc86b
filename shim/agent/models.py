"""What is known of the job's live modules, none of which is kept alive."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Iterator
from typing import Any


class Part:
    """One module. It outlives the module while a child or a candidate refers to it."""

    __slots__ = ("born", "has_children", "has_parameters", "is_slice", "module", "name", "parent")

    def __init__(self, module: weakref.ref[Any], born: int) -> None:
        self.module = module
        self.name = type(module()).__name__
        self.born = born  # The number of steps before it.
        self.parent: Part | None = None
        self.has_children = False
        self.has_parameters = False
        self.is_slice = False

    def self_and_parents(self) -> Iterator[Part]:
        part: Part | None = self
        while part is not None:
            yield part
            part = part.parent

    def root(self) -> Part:
        *_, root = self.self_and_parents()
        return root

    def gain_parameters(self) -> None:
        for part in self.self_and_parents():
            part.has_parameters = True

    def adopt(self, child: Part) -> None:
        """A shared module belongs to its latest parent, so it does not join two models into one.

        A slice only borrows the layers of another model, often in each forward call.
        """
        if child in self.self_and_parents() or (self.is_slice and child.parent is not None):
            return
        child.parent = self
        self.has_children = True
        if child.has_parameters:
            self.gain_parameters()

    def awaits_container(self) -> bool:
        """Whether this looks like a layer that waits for its container."""
        return self.parent is None and not self.has_children and self.module() is not None


def _values(module: object, table: str) -> list[object]:
    members = vars(module).get(table)
    return [] if members is None else [value for value in [*members.values()] if value is not None]


def _own_parameters(module: object) -> list[object]:
    return _values(module, "_parameters")


def _hides_weights(attributes: dict[str, Any]) -> bool:
    """Quantized modules and frozen TorchScript ones keep their weights in C++."""
    script = attributes.get("_c")
    is_frozen = type(script).__name__ == "ScriptModule" and not attributes["_c"].hasattr("training")
    return is_frozen or "_packed_params" in attributes


def has_weights(module: object) -> bool:
    """Whether the module or any below it has weights. No method that the job may override is called."""
    seen = set()
    waiting = [module]
    while waiting:
        module = waiting.pop()
        if module is None or id(module) in seen:
            continue
        seen.add(id(module))
        attributes = vars(module)
        if _own_parameters(module) or _hides_weights(attributes):
            return True
        waiting.append(attributes.get("_actual_script_module"))  # What torch.jit.trace wraps.
        waiting.extend(attributes.get("_modules", {}).values())
    return False


class Models:
    def __init__(self) -> None:
        self._parts: dict[int, Part] = {}

    def __contains__(self, module: object) -> bool:
        return id(module) in self._parts

    def part(self, module: object, steps: int) -> Part:
        part = self._parts.get(id(module))
        if part is None:
            # The callback is not Python code, so a module may die at any point, in any thread.
            forget = functools.partial(self._parts.pop, id(module))
            part = self._parts[id(module)] = Part(weakref.ref(module, forget), steps)
        return part

    def adopt(self, module: object, steps: int) -> None:
        """Learn of a module what its constructor would have shown."""
        part = self.part(module, steps)
        if _own_parameters(module):
            part.gain_parameters()
        for child in _values(module, "_modules"):
            part.adopt(self.part(child, steps))

    def alive(self) -> list[object]:
        modules = [part.module() for part in self._parts.copy().values()]
        return [module for module in modules if module is not None]

    def parameters_born_before(self, steps: int) -> set[int]:
        """Their ids. A weak reference to a parameter would make torch.utils.swap_tensors fail."""
        modules = [part.module() for part in self._parts.copy().values() if part.born < steps]
        return {id(value) for module in modules if module is not None for value in _own_parameters(module)}

    def any_alive_without_global(self, born_from: int) -> bool:
        """Whether a model is alive that no global variable of the main module names."""
        parts = self._parts.copy()
        variables = [*getattr(sys.modules.get("__main__"), "__dict__", {}).values()]
        named = {parts[id(value)].root() for value in variables if id(value) in parts}
        own = (part for part in parts.values() if part.born >= born_from)
        return any(part.has_parameters and part.root() not in named for part in own)
