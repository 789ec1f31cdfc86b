"""Ways into the job's code that leave its behaviour, tracebacks and compiled graphs as they are.

Dynamo may trace any function here that the job calls. Up to the test of `is_tracing`, such a function reads
only its arguments and its closure.
"""

from __future__ import annotations

import sys

from . import bridge

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import CodeType, FrameType
    from typing import Any

AGENT_FILES = "<stepleak>/"


class Compiler:
    """What hooks need of Dynamo. These stand-ins do nothing until dynamo.py replaces them."""

    def __init__(self) -> None:
        self.has_run: Callable[[], bool] = bool
        self.is_tracing: Callable[[], bool] = bool
        self.set_frame_handler: Callable[[Any], Any] = id


compiler = Compiler()
_failed: set[str] = set()


def encode(text: str) -> bytes:
    return text.replace("\0", "").encode(errors="backslashreplace")


def job_frames(innermost: FrameType | None = None) -> Iterator[FrameType]:
    """This thread's frames or another's, innermost first, without the agent's."""
    frame: FrameType | None = innermost or sys._getframe()
    while frame is not None:
        if not frame.f_code.co_filename.startswith(AGENT_FILES):
            yield frame
        frame = frame.f_back


def running_code() -> set[CodeType]:
    """On any thread."""
    return {frame.f_code for innermost in sys._current_frames().values() for frame in job_frames(innermost)}


def is_running(file: str, function: str = "") -> bool:
    return any(code.co_filename.endswith(file) and function in ("", code.co_name) for code in running_code())


def _raised_by_signal_handler(error: Exception) -> bool:
    signal = sys.modules.get("_signal")
    handlers = [signal.getsignal(number) for number in range(1, signal.NSIG)] if signal else []
    codes = [getattr(getattr(handler, "func", handler), "__code__", None) for handler in handlers]
    entry = error.__traceback__
    while entry is not None and entry.tb_frame.f_code not in codes:
        entry = entry.tb_next
    return entry is not None


def _report(hook: str, error: Exception) -> None:
    """Report a hook's first failure. The exception's message could hold the job's data, so it is left out."""
    if hook in _failed or sys.is_finalizing():
        return
    _failed.add(hook)
    bridge.write_problem(
        encode(
            f"stepleak's hook {hook} failed with {type(error).__name__}, so steps or trials may be missing. "
            "Mark them with stepleak.step() and stepleak.trial(), and please report this."
        )
    )


def guarded(function: Callable[..., Any], always: bool = False) -> Callable[..., Any]:
    """Make `function` safe for the job to call: it is never compiled, and gives None if it fails.

    No hook is removed, since the job may be using it. Unless `always`, it rests while nothing is recorded.
    """
    dynamo = compiler
    is_recording = bridge.is_recording

    def call(*arguments: Any) -> Any:
        if dynamo.is_tracing() or not (always or is_recording()):
            return None
        set_frame_handler = dynamo.set_frame_handler
        frame_handler = set_frame_handler(None)
        try:
            return function(*arguments)
        except (RecursionError, MemoryError):
            return None  # The job is at its limit, and a report would fail too.
        except Exception as error:
            if _raised_by_signal_handler(error):
                raise
            _report(function.__qualname__, error)
            return None
        finally:
            set_frame_handler(frame_handler)

    return call


class ConstantWatcher:
    """Stands in for a class's constant, and tells `notify` of each instance that reads it."""

    def __init__(self, owner: type, name: str, notify: Callable[[Any], None]) -> None:
        self._value = vars(owner)[name]
        self._notify = guarded(notify)
        setattr(owner, name, self)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is not None:
            self._notify(instance)
        return self._value


class MethodWatcher:
    """Stands in for a method, and tells `notify` of each instance that looks it up.

    The look-up gives what it gave before, unless `notify` returns something else. So a method is seen just
    before its call, which then runs with no wrapper around it. To code that reads the class's __dict__,
    as LightningCLI's parser does, a watcher passes for a decorated function.
    """

    def __init__(self, owner: type, name: str, notify: Callable[[Any], Any]) -> None:
        self.__wrapped__ = method = vars(owner)[name]
        self.__doc__, self.__module__ = method.__doc__, method.__module__
        # inspect.signature binds a constructor to the class itself.
        self.notify = guarded(lambda instance: None if isinstance(instance, type) else notify(instance))
        setattr(owner, name, self)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        replacement = None if instance is None else self.notify(instance)
        return self.__wrapped__.__get__(instance, owner) if replacement is None else replacement

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.__wrapped__(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self.__wrapped__)


def after_call(function: Callable[..., Any], notify: Callable[[], None]) -> Callable[..., Any]:
    """Wrap `function` so that `notify` runs each time it returns."""

    def after(returned: bool) -> None:
        if returned:
            notify()

    return bridge.surround(bool, function, guarded(after))


def with_result(owner: Any, name: str, notify: Callable[..., None]) -> None:
    """Give `notify` the result of each call, and then its positional arguments.

    This adds a frame, so it is only for functions that run no code of the job's.
    """
    function = vars(owner)[name]
    notify = guarded(notify)

    def call(*arguments: Any, **keywords: Any) -> Any:
        result = function(*arguments, **keywords)
        notify(result, *arguments)
        return result

    setattr(owner, name, sys.modules["functools"].update_wrapper(call, function))


def after_method(owner: type, name: str, notify: Callable[[Any], None]) -> None:
    """Give `notify` the instance each time the method returns."""
    method = vars(owner)[name]
    MethodWatcher(
        owner, name, lambda instance: after_call(method.__get__(instance), lambda: notify(instance))
    )
