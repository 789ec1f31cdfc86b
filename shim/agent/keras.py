"""Follows Keras 3 on any back end: the batches of its own loops, eager updates, and new models."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from . import hooks
from .loop import loop

_TRACERS = ("/tensorflow/python/framework/func_graph.py", "/jax/_src/")


def _begin_batch(_callbacks: object) -> None:
    loop.batch_file = next(hooks.job_frames()).f_code.co_filename


def _end_training_batch(_callbacks: object) -> None:
    loop.batch_file = ""
    loop.notice_update(loop)


def _end_other_batch(_callbacks: object) -> None:
    loop.batch_file = ""
    if not _runs_on_torch():
        loop.notice_step("evaluation" if loop.has_updated else "forward")


def _runs_on_torch() -> bool:
    """Then its layers are PyTorch's modules, whose trials and forward calls are found as such."""
    return "keras.src.backend.torch.layer" in sys.modules


def _notice_apply(optimizer: object) -> None:
    if loop.is_in_batch():
        return
    codes = [frame.f_code for frame in hooks.job_frames()]
    is_traced = any(tracer in code.co_filename for code in codes for tracer in _TRACERS)
    if not is_traced:
        loop.notice_update(optimizer)


def _notice_model(_result: None, model: object) -> None:
    if not _runs_on_torch():
        loop.notice_model(type(model))


def hook_callbacks(callback_list: Any) -> None:
    ends: dict[str, Callable[[object], None]] = {
        "train": _end_training_batch,
        "test": _end_other_batch,
        "predict": _end_other_batch,
    }
    for phase, end in ends.items():
        hooks.MethodWatcher(callback_list.CallbackList, f"on_{phase}_batch_begin", _begin_batch)
        hooks.MethodWatcher(callback_list.CallbackList, f"on_{phase}_batch_end", end)


def hook_optimizers(base_optimizer: Any) -> None:
    hooks.MethodWatcher(base_optimizer.BaseOptimizer, "apply", _notice_apply)


def hook_models(trainer: Any) -> None:
    # Each kind of model calls this constructor by its class, which no watcher would see.
    hooks.with_result(vars(trainer).get("BaseTrainer") or trainer.Trainer, "__init__", _notice_model)
