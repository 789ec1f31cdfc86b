"""Follows a PyTorch job: connects its modules, optimizers and trainers to steps and trials."""

from __future__ import annotations

import os
from types import ModuleType
from typing import Any

from . import bridge, dynamo, environment, hooks, origins, roles, startup, updates
from .candidates import Kind
from .forwards import CallWatcher
from .models import Models, Part
from .trials import Trials
from .turns import Turns

_OLDEST, _NEWEST = (2, 1), (2, 16)
_TRAINERS = ("Accelerator", "DeepSpeedEngine", "Fabric", "Trainer")
# PyTorch's own keys count up from 0 and end up in pickled modules, so the agent takes none of them.
_HOOK_KEY = -1


class Job:
    def __init__(self) -> None:
        self.calls: CallWatcher | None = None
        self._models = Models()
        self._steps = 0  # It only serves to tell what was built since the last one.
        self._is_stopped = False
        self.restart()

    def restart(self) -> None:
        """Begin anew, as a forked child must: it has its own file, with its own snapshots."""
        self._steps += 1
        self._first_step = self._steps
        self._trials = Trials()
        self._updates = updates.Updates(self._notice_optimizers)
        self._parts_in_turn = Turns()
        self._has_updated = False
        self._is_resting = False
        if self.calls is not None:
            self.calls.forget_threads()
        self._notice_optimizers(any_alive=False)

    def stop(self) -> None:
        """Count no more steps or trials."""
        self._is_stopped = True
        self.restart()

    def finish(self) -> None:
        if not self._is_stopped:
            self._trials.finish()
            if self._models.any_alive_without_global(born_from=self._first_step):
                bridge.add_graph_to_next_boundary()
            self.stop()

    def adopt(self, modules: list[object]) -> None:
        """Begin anew with modules that were built unseen."""
        for module in modules:
            self._models.adopt(module, self._steps)
        self.restart()

    def let_go(self) -> None:
        self._trials.finish()
        self._notice_optimizers(any_alive=True)

    def describe(self) -> object:
        return roles.describe(self._models.alive(), self._updates.alive())

    def notice_module(self, module: object) -> None:
        if module in self._models:
            return
        part = self._part(module)
        part.is_slice = origins.is_slicing()
        if not part.is_slice:
            self._notice_construction("module", module, part)

    def notice_copy(self, module: object) -> None:
        """A module is being deep-copied or unpickled, with no constructor and no registration."""
        part = self._part(module)
        part.has_parameters = True  # Its state is not there yet to tell.
        self._notice_construction("copy", module, part)

    def notice_child(self, module: object, _name: str, child: object) -> None:
        if child is not None:
            self._part(module).adopt(self._part(child))

    def notice_parameter(self, module: object, _name: str, parameter: object) -> None:
        if parameter is not None:
            self._part(module).gain_parameters()

    def notice_trainer(self, trainer: object) -> None:
        self._notice_construction("trainer", trainer)

    def notice_optimizer(self, optimizer: object) -> None:
        self._updates.track(optimizer, self._steps)
        self._notice_construction("optimizer", optimizer)

    def notice_optimizer_step(self, optimizer: object) -> None:
        if updates.depth() <= 1:
            self.notice_update(optimizer)

    def notice_update(self, optimizer: object) -> None:
        if self._is_stopped:
            return
        if self._is_resting:
            self._notice_optimizers(any_alive=True)
        tracked = self._updates.track(optimizer, self._steps)
        is_new = not tracked.has_stepped and self._trials.has_candidates() and self._trains_new(optimizer)
        self._has_updated = True
        self._trials.notice_step(optimizer, is_new)
        if not tracked.has_stepped and not is_new:
            self._trials.hand_over(optimizer)
        for _ in range(self._updates.count(tracked, self._steps)):
            self._steps += 1
            bridge.reach_step("update")

    def notice_rest(self) -> None:
        """An evaluation may have begun. Watching forward calls all the time would slow the training down."""
        if self.calls is not None and self._has_updated and self._updates.has_optimizer():
            self._is_resting = True
            self.calls.enable(not self._is_stopped)

    def notice_forward(self, module: object) -> None:
        part = self._part(module)
        # In a job that trains, forward calls without an optimizer evaluate the trial that has just ended.
        if not self._has_updated:
            self._trials.notice_step(module, is_new=part.born == self._steps)
            self._steps += 1
        # The job may call a model's parts one by one, as it does through model.forward().
        leader = self._parts_in_turn.leader
        is_sibling = isinstance(leader, Part) and part.parent is not None and leader.root() is part.root()
        turns = self._parts_in_turn.move(part) if is_sibling else self._parts_in_turn.lead(part)
        for _ in range(turns):
            bridge.reach_step("evaluation" if self._is_resting else "forward")

    def _part(self, module: object) -> Part:
        return self._models.part(module, self._steps)

    def _notice_construction(self, kind: Kind, built: object, part: Part | None = None) -> None:
        origin = None if self._is_stopped else origins.find(type(built), is_module=part is not None)
        if origin is not None:
            # No import need follow that of a trainer.
            startup.hook_loaded_libraries()
            self._trials.notice_construction(kind, type(built).__name__, origin, part)

    def _notice_optimizers(self, any_alive: bool) -> None:
        self._is_resting = False
        if self.calls is not None:
            self.calls.enable(not any_alive and not self._is_stopped)

    def _trains_new(self, optimizer: object) -> bool:
        old = self._models.parameters_born_before(self._steps)
        groups = vars(optimizer).get("param_groups", ())
        return any(id(parameter) not in old for group in groups for parameter in group["params"])


job = Job()
os.register_at_fork(after_in_child=hooks.guarded(job.restart))
bridge.listen_for_rests(hooks.guarded(job.notice_rest))
startup.before_exit.append(hooks.guarded(job.finish))
startup.on_letting_go.append(job.let_go)


def describe_torch(version: ModuleType) -> None:
    environment.scan_search_path()
    bridge.write_property("torch", hooks.encode(version.__version__))
    release = tuple(int(part) for part in version.__version__.partition("+")[0].split(".")[:2])
    name, supported = "PyTorch {}.{}".format(*release), "{}.{} to {}.{}".format(*_OLDEST, *_NEWEST)
    if release < _OLDEST:
        problem = f"{name} lacks the hooks that show steps, trials and tensors; use {supported}"
        bridge.write_problem(problem.encode(), True)
    elif release > _NEWEST and os.environ.get("STEPLEAK_ANY_TORCH") != "1":
        problem = (
            f"{name} is newer than the supported {supported}, so steps, tensors and holders may be missing; "
            "upgrade stepleak, or set STEPLEAK_ANY_TORCH=1 once you have seen it find a leak"
        )
        bridge.write_problem(problem.encode(), True)


def hook_dynamo(eval_frame: ModuleType) -> None:
    dynamo.install(eval_frame)
    dynamo.keep_updates_visible(eval_frame, job.notice_optimizer_step)


def hook_modules(nn: Any) -> None:
    # Module.__init__ reads this attribute before any parameter exists. Dynamo replaces __init__ itself.
    hooks.ConstantWatcher(nn.Module, "call_super_init", job.notice_module)
    hooks.MethodWatcher(nn.Module, "__setstate__", job.notice_copy)
    nn._global_module_registration_hooks[_HOOK_KEY] = hooks.guarded(job.notice_child)
    nn._global_parameter_registration_hooks[_HOOK_KEY] = hooks.guarded(job.notice_parameter)
    job.calls = CallWatcher(nn.Module, job.notice_forward)
    job.calls.enable(True)
    startup.on_attaching.append(lambda: job.adopt(bridge.instances_of(nn.Module)))
    bridge.describe_models_with(hooks.guarded(job.describe), nn.Module.__call__.__code__)


def hook_optimizers(optim: Any) -> None:
    updates.add_update_function(optim.Optimizer.profile_hook_step(id).__code__)
    # Both a new and an unpickled optimizer call this method.
    hooks.MethodWatcher(optim.Optimizer, "_patch_step_function", job.notice_optimizer)
    optim._global_optimizer_post_hooks[_HOOK_KEY] = dynamo.relay(job.notice_optimizer_step)


def hook_trainers(library: ModuleType) -> None:
    for name in _TRAINERS:
        trainer = vars(library).get(name)
        if isinstance(trainer, type) and trainer.__module__ == library.__name__:
            hooks.MethodWatcher(trainer, "__init__", job.notice_trainer)


def hook_deepspeed(engine: ModuleType) -> None:
    """ZeRO steps its optimizer once for each group of parameters, so the engine's update is what counts."""
    hook_trainers(engine)
    updates.add_update_function(engine.DeepSpeedEngine._take_model_step.__code__)
    hooks.after_method(engine.DeepSpeedEngine, "_take_model_step", job.notice_update)
