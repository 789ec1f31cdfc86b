"""Says what the tensors of the job's models and optimizers are, and names each module."""

from __future__ import annotations

import collections
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from . import hooks

# The class of its outermost model, its path in that, its own class, and how many layers share that path.
Name = tuple[bytes, bytes, bytes, int]

_MAX_DEPTH = 4
_MOST_NAMED_BY_HAND = 4  # Such as norm1 and norm2. More than that are numbered by a loop.


def _tensors_in(values: Iterable[object], depth: int = _MAX_DEPTH) -> Iterator[object]:
    """With the inner tensors of a wrapper such as DTensor. Nothing that the job may override is called."""
    torch, referents = sys.modules["torch"], sys.modules["gc"].get_referents
    for value in values:
        kind = type(value)
        is_tensor = issubclass(kind, torch.Tensor)
        if is_tensor:
            yield value
        is_wrapper = is_tensor and kind is not torch.Tensor and kind is not torch.nn.Parameter
        if depth and (is_wrapper or issubclass(kind, (dict, list, tuple))):
            yield from _tensors_in(referents(value), depth - 1)


def _gradients_of(parameters: Iterable[object]) -> list[object]:
    torch = sys.modules["torch"]
    base = torch.Tensor.__base__
    with torch._C.DisableTorchFunction():
        return [base.grad.__get__(one) for one in parameters if base.is_leaf.__get__(one)]


def _table(module: object, name: str) -> dict[str, Any]:
    table = vars(module).get(name)
    return dict(table) if isinstance(table, dict) else {}


def _children(module: object) -> dict[str, Any]:
    return {key: child for key, child in _table(module, "_modules").items() if child is not None}


class Names:
    def __init__(self, modules: list[Any]) -> None:
        self.by_id: dict[int, tuple[object, Name]] = {}
        self._shared: dict[Name, Name] = {}
        inner = {id(child) for module in modules for child in _children(module).values()}
        for module in modules:
            if id(module) not in inner:
                self._add(module, "", (), 1)

    def _add(self, module: object, root: str, path: tuple[str, ...], repeats: int) -> None:
        if id(module) in self.by_id:
            return
        children = _children(module)
        # The wrappers of DDP, FSDP, torch.compile and checkpointing go by the name of what they wrap.
        wraps = len(children) == 1 and all(key == "module" or key[:1] == "_" for key in children)
        kind = type(next(iter(children.values())) if wraps else module).__name__
        name = (hooks.encode(root or kind), hooks.encode(".".join(path)), hooks.encode(kind), repeats)
        self.by_id[id(module)] = module, self._shared.setdefault(name, name)
        patterns = {key: (re.sub(r"\d+$", "*", key), type(child)) for key, child in children.items()}
        counts = collections.Counter(patterns.values())
        for key, child in children.items():
            pattern, count = patterns[key][0], counts[patterns[key]]
            if wraps:
                self._add(child, root, path, repeats)
            elif count > (1 if pattern == "*" else _MOST_NAMED_BY_HAND):
                self._add(child, root or kind, (*path, pattern), repeats * count)
            else:
                self._add(child, root or kind, (*path, key), repeats)


def describe(modules: list[Any], optimizers: list[Any]) -> tuple[tuple[object, ...], ...]:
    """The tensors of each role in the order of format.hpp, the modules, and the name of each."""
    named = Names(modules).by_id.values()
    groups = [vars(optimizer).get("param_groups", ()) for optimizer in optimizers]
    trained = [group["params"] for own in groups for group in own]
    parameters = tuple(_tensors_in([*trained, *(_table(module, "_parameters") for module, _ in named)]))
    roles = (
        parameters,
        tuple(_tensors_in(_gradients_of(parameters))),
        tuple(_tensors_in(vars(optimizer).get("state") for optimizer in optimizers)),
        tuple(_tensors_in(_table(module, "_buffers") for module, _ in named)),
    )
    return roles, tuple(module for module, _ in named), tuple(name for _, name in named)
