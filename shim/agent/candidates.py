"""Snapshots taken where a trial may be starting. Only what the job does next can tell."""

from __future__ import annotations

from typing import Literal

from . import bridge
from .hooks import encode
from .models import Part
from .origins import Origin

Kind = Literal["module", "copy", "optimizer", "trainer"]

_MAX_PENDING = 256
_MAX_STACKS = 1024
# How many snapshots one call stack may cost before it has started a trial.
_MAX_GUESSES = 4


class Candidate:
    def __init__(self, kind: Kind, name: str, origin: Origin, part: Part | None) -> None:
        self.kind = kind
        self.name = name
        self.origin = origin
        self.part = part
        self.sequence = bridge.reach_boundary(bridge.CONSTRUCTION, encode(name))

    def can_start_trial(self) -> bool:
        """False for a loss, a metric or a transform."""
        return self.kind != "module" or (self.part is not None and self.part.root().has_parameters)

    def is_whole(self) -> bool:
        return self.can_start_trial() and not (self.part is not None and self.part.awaits_container())

    def has_died(self) -> bool:
        return self.part is not None and self.part.root().module() is None

    def confirm(self) -> None:
        if self.sequence:
            bridge.confirm_trial(self.sequence, encode(self.part.root().name if self.part else self.name))


class Candidates:
    """The candidates since the last step."""

    def __init__(self) -> None:
        self.pending: list[Candidate] = []
        self._guesses: dict[int, int] = {}

    def offer_once(self, kind: Kind, name: str, origin: Origin, part: Part | None) -> None:
        """Take a snapshot for the first thing that a line builds, unless it does so at every step."""
        if any(other.kind == kind and other.origin.line == origin.line for other in self.pending):
            return
        if self._may_guess(origin):
            self._add(kind, name, origin, part)

    def offer_again(self, kind: Kind, name: str, origin: Origin, part: Part | None) -> None:
        """Before any step, each repeat may be a trial. The next layer of a list seldom is."""
        earlier = (other for other in reversed(self.pending) if other.origin.stack == origin.stack)
        previous = next(earlier, None)
        if previous is None or previous.is_whole() or self._may_guess(origin):
            self._add(kind, name, origin, part)

    def take(self) -> list[Candidate]:
        taken, self.pending = self.pending, []
        return taken

    def is_crowded(self) -> bool:
        return len(self.pending) >= _MAX_PENDING // 2

    def drop_before(self, candidate: Candidate) -> None:
        del self.pending[: self.pending.index(candidate)]

    def reset_guesses(self, candidates: list[Candidate]) -> None:
        """These led to a new model or trainer at work, so their call stacks deserve more snapshots."""
        for candidate in candidates:
            self._guesses.pop(candidate.origin.stack, None)

    def _may_guess(self, origin: Origin) -> bool:
        if len(self._guesses) >= _MAX_STACKS:
            self._guesses.clear()
        guesses = self._guesses.get(origin.stack, 0)
        self._guesses[origin.stack] = min(guesses + 1, _MAX_GUESSES)
        return guesses < _MAX_GUESSES

    def _add(self, kind: Kind, name: str, origin: Origin, part: Part | None) -> None:
        if len(self.pending) < _MAX_PENDING:
            self.pending.append(Candidate(kind, name, origin, part))
