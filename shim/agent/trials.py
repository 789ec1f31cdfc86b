"""Decides at which candidates trials started."""

from __future__ import annotations

import weakref
from typing import Any

from .candidates import Candidate, Candidates, Kind
from .models import Part
from .origins import Origin

# So many models from one call stack, all alive and none at work, are not taken for an ensemble.
_MAX_ENSEMBLE = 32


class Build:
    """What was built between two steps, and the optimizer or model that then took the step."""

    def __init__(self, candidates: list[Candidate], actor: object) -> None:
        self.candidates = candidates
        self.actor: weakref.ref[Any] = weakref.ref(actor)
        self.stacks = {candidate.origin.stack for candidate in candidates}
        # One function often makes the optimizer for unrelated models.
        distinctive = [candidate for candidate in candidates if candidate.kind != "optimizer"] or candidates
        self.lines = {candidate.origin.line for candidate in distinctive}
        self.start = candidates[0]

    def align(self, like: Build) -> None:
        """Start at a candidate that recurs, so that trials are compared at like points.

        What comes before it belongs to the end of the last trial, such as a reloaded checkpoint.
        """
        for lines in ({like.start.origin.line}, like.lines):
            for candidate in self.candidates:
                if candidate.origin.line in lines:
                    self.start = candidate
                    return


class Trials:
    def __init__(self) -> None:
        self._candidates = Candidates()
        self._has_stepped = False
        self._trial: Build | None = None
        # A build unlike the trial's: a later stage, a probe, or the first of a new series of trials.
        self._unmatched: Build | None = None

    def notice_construction(self, kind: Kind, name: str, origin: Origin, part: Part | None = None) -> None:
        if self._has_stepped or kind in ("copy", "optimizer"):
            self._candidates.offer_once(kind, name, origin, part)
        else:
            self._candidates.offer_again(kind, name, origin, part)
            self._confirm_ended_models()

    def has_candidates(self) -> bool:
        return bool(self._candidates.pending)

    def notice_step(self, actor: object, is_new: bool) -> None:
        """`actor` has stepped. `is_new` says that its model was built since the step before."""
        self._has_stepped = True
        built = [candidate for candidate in self._candidates.take() if candidate.can_start_trial()]
        if built and (is_new or self._trial is None or self._rebuilds_trainer(built, actor)):
            self._candidates.reset_guesses(built)
            self._begin(Build(built, actor))
        elif self._trial is not None and self._trial.actor() is actor:
            self._unmatched = None

    def hand_over(self, optimizer: object) -> None:
        """A new optimizer carries on with an old model."""
        if self._trial is not None and self._unmatched is None:
            self._trial.actor = weakref.ref(optimizer)

    def finish(self) -> None:
        if not self._has_stepped:
            for candidate in self._idle_series():
                candidate.confirm()
        elif self._trial and self._unmatched and self._unmatched.lines & self._trial.lines:
            self._confirm(self._unmatched, like=self._trial)

    def _rebuilds_trainer(self, built: list[Candidate], actor: object) -> bool:
        """Whether a new trainer has taken over an old model, and is not just a helper in its loop."""
        stacks = {candidate.origin.stack for candidate in built if candidate.kind == "trainer"}
        if self._trial is not None and self._trial.actor() is actor:
            return bool(stacks & self._trial.stacks)
        return bool(stacks)

    def _begin(self, build: Build) -> None:
        trial, unmatched = self._trial, self._unmatched
        if trial is None:
            self._confirm(build, like=build)
        elif build.stacks & trial.stacks or (build.lines & trial.lines and trial.actor() is None):
            self._confirm(build, like=trial)
        elif unmatched is not None and build.lines & unmatched.lines:
            self._confirm(unmatched, like=build)
            self._confirm(build, like=unmatched)
        else:
            self._unmatched = build

    def _confirm(self, build: Build, like: Build) -> None:
        build.align(like)
        build.start.confirm()
        self._trial, self._unmatched = build, None

    def _confirm_ended_models(self) -> None:
        """Without steps, trials are the separate models that one call stack builds.

        Live models may yet join one container or be trained together, so they wait for the exit, unless
        they are too many.
        """
        series = self._idle_series()
        while len(series) > 1 and (
            series[0].has_died() or len(series) > _MAX_ENSEMBLE or self._candidates.is_crowded()
        ):
            series.pop(0).confirm()
            self._candidates.drop_before(series[0])

    def _idle_series(self) -> list[Candidate]:
        """The first candidate of each model, for the earliest call stack that has built several."""
        by_stack: dict[int, dict[object, Candidate]] = {}
        for candidate in self._candidates.pending:
            if candidate.kind in ("module", "trainer") and candidate.can_start_trial():
                model = candidate.part.root() if candidate.part else candidate
                by_stack.setdefault(candidate.origin.stack, {}).setdefault(model, candidate)
        every_series = [[*models.values()] for models in by_stack.values()]
        return next((series for series in every_series if len(series) > 1), next(iter(every_series), []))
