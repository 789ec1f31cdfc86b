"""Keeps torch.compile away from the agent's hooks."""

from __future__ import annotations

import sys
from types import ModuleType

from . import forwards, hooks


def install(eval_frame: ModuleType) -> None:
    """Have Dynamo skip the frames through which the job enters the agent. They hide the rest themselves."""
    torch = sys.modules["torch"]
    for entry in (hooks.shielded(id), hooks.Tripwire.__get__, forwards.CallTripwire.__get__):
        eval_frame.skip_code(entry.__code__)
    # PyTorch's optimizers break the graph, and Dynamo would then compile what is left of this wrapper:
    # no tensor operations, only the calls of the hooks.
    eval_frame.skip_code(torch.optim.Optimizer.profile_hook_step(id).__code__)
    hooks.compiler.is_tracing = torch.compiler.is_dynamo_compiling
    hooks.compiler.set_frame_handler = torch._C._dynamo.eval_frame.set_eval_frame
