"""Hooks each library once the job has imported it, and takes the last snapshot."""

from __future__ import annotations

import sys

from . import bridge, environment, hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

# A library's module, and the agent's module and function that hook it. A module is hooked at the first
# import after it has loaded, so these are modules that others follow.
_unhooked = {
    "multiprocessing.process": ("processes", "install"),
    "torch.version": ("training", "describe_torch"),
    "torch.nn.modules.module": ("training", "hook_modules"),
    "torch.optim.optimizer": ("training", "hook_optimizers"),
    "torch._dynamo.eval_frame": ("dynamo", "install"),
    "torch.distributed.distributed_c10d": ("ranks", "install"),
    "torch.utils.data._utils.worker": ("workers", "install"),
    "accelerate.accelerator": ("training", "hook_trainers"),
    "deepspeed.runtime.engine": ("training", "hook_deepspeed"),
    "lightning.fabric.fabric": ("training", "hook_trainers"),
    "lightning.pytorch.trainer.trainer": ("training", "hook_trainers"),
    "lightning_fabric.fabric": ("training", "hook_trainers"),
    "pytorch_lightning.trainer.trainer": ("training", "hook_trainers"),
    "transformers.trainer": ("training", "hook_trainers"),
    "jax._src.api": ("jax", "hook_pmap"),
    "jax._src.stages": ("jax", "hook_stages"),
    "jax._src.pjit": ("jax", "install"),
    "jax._src.xla_bridge": ("jax", "hook_plugins"),
    "flax.linen.module": ("jax", "hook_linen"),
    "flax.nnx.training.optimizer": ("jax", "hook_nnx"),
    "keras.src.callbacks.callback_list": ("keras", "hook_callbacks"),
    "keras.src.optimizers.base_optimizer": ("keras", "hook_optimizers"),
    "keras.src.trainers.trainer": ("keras", "hook_models"),
    "tensorflow.python.eager.polymorphic_function.polymorphic_function": ("tensorflow", "install"),
    "cupy.cuda.memory": ("cupy", "install"),
    "pyarrow.lib": ("arrow", "install"),
    "ray._private.function_manager": ("ray", "hook_functions"),
    "ray._private.worker": ("ray", "hook_worker"),
    "ray.actor": ("ray", "hook_actors"),
    "ray.remote_function": ("ray", "hook_tasks"),
    "IPython.core.compilerop": ("notebooks", "install"),
    "gunicorn.http.wsgi": ("services", "install"),
    "http.server": ("services", "install"),
    "hypercorn.protocol.http_stream": ("services", "install"),
    "uvicorn.protocols.http.h11_impl": ("services", "install"),
    "uvicorn.protocols.http.httptools_impl": ("services", "install"),
    "waitress.task": ("services", "install"),
}

before_exit: list[Callable[[], None]] = []


@hooks.guarded
def _hook(name: str, module: ModuleType) -> None:
    part, function = _unhooked.pop(name)
    environment.add_package(name)
    getattr(__import__(part, level=1), function)(module)


def hook_loaded_libraries() -> None:
    if sys.is_finalizing():
        return
    for name in [*filter(sys.modules.__contains__, [*_unhooked])]:
        module = sys.modules[name]
        is_loading = getattr(getattr(module, "__spec__", None), "_initializing", True)
        if not is_loading and name in _unhooked:
            _hook(name, module)


def reach_exit() -> None:
    environment.scan_search_path()
    while before_exit:
        before_exit.pop()()
    bridge.reach_boundary(bridge.EXIT)


def _private_atexit() -> ModuleType:
    """A copy of the module that is not in sys.modules. Its handlers are the interpreter's all the same."""
    machinery = sys.modules["_frozen_importlib"]
    module: ModuleType = machinery.module_from_spec(machinery.BuiltinImporter.find_spec("atexit"))
    machinery.BuiltinImporter.exec_module(module)
    return module


def start() -> Callable[[], None]:
    environment.describe_python()
    _private_atexit().register(hooks.guarded(reach_exit))
    return hooks.guarded(hook_loaded_libraries)
