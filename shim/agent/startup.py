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
    "torch._dynamo.eval_frame": ("training", "hook_dynamo"),
    "torch.nn.modules.module": ("training", "hook_modules"),
    "torch.optim.optimizer": ("training", "hook_optimizers"),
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

# For a job that is attached to: each finds what the job did before that, or while nothing was recorded.
on_attaching: list[Callable[[], None]] = []
on_letting_go: list[Callable[[], None]] = []
_caught_up = 0  # With so many of the first.

# PyTorch's tables of hooks must not change while the job goes through them.
_TABLES = (
    "_global_optimizer_post_hooks",
    "_global_module_registration_hooks",
    "_global_parameter_registration_hooks",
)


@hooks.guarded
def _hook(name: str, module: ModuleType) -> None:
    part, function = _unhooked.pop(name)
    environment.add_package(name)
    getattr(__import__(part, level=1), function)(module)


def _is_in_use(module: ModuleType) -> bool:
    has_hooks = any(map(vars(module).get, _TABLES))
    return has_hooks and any(set(code.co_names).intersection(_TABLES) for code in hooks.running_code())


def hook_loaded_libraries() -> bool:
    """False if one has to wait."""
    if sys.is_finalizing():
        return True
    is_done = True
    for name in [*filter(sys.modules.__contains__, [*_unhooked])]:
        module = sys.modules[name]
        is_loading = getattr(getattr(module, "__spec__", None), "_initializing", True)
        if is_loading or _is_in_use(module):
            is_done = False
        elif name in _unhooked:
            _hook(name, module)
    return is_done


def _catch_up() -> bool:
    global _caught_up
    # No class may change while Dynamo reads it.
    if hooks.is_running("torch/_dynamo/convert_frame.py"):
        return False
    is_done = hook_loaded_libraries()
    while _caught_up < len(on_attaching):
        _caught_up += 1
        hooks.guarded(on_attaching[_caught_up - 1])()
    return is_done


def _forget() -> None:
    global _caught_up
    _caught_up = 0


def _let_go() -> None:
    for function in on_letting_go:
        function()


def _connect_package() -> None:
    """It has looked for the shim in vain."""
    vars(sys.modules.get("stepleak._shim", sys)).get("connect", bool)()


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


def start() -> dict[str, Callable[[], object]]:
    environment.describe_python()
    _private_atexit().register(hooks.guarded(reach_exit))
    on_attaching.append(_connect_package)
    return {
        "notice_import": hooks.guarded(hook_loaded_libraries),
        "catch_up": hooks.guarded(_catch_up),
        "forget": hooks.guarded(_forget),
        "let_go": hooks.guarded(_let_go, always=True),
    }
