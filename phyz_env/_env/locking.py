"""Lets threads share an env, by running their calls one at a time."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from phyz_env._gpu import runtime

Method = TypeVar("Method", bound=Callable[..., Any])


def exclusive(method: Method) -> Method:
    """Runs a method of an env under the lock of its `Core`."""

    @wraps(method)
    def locked(env: Any, /, *args: Any, **keywords: Any) -> Any:
        # An unusable device cannot change. In a forked child, the lock may also be held by a thread that is gone.
        if not runtime.is_usable(env.gpu):
            return method(env, *args, **keywords)
        with env._core.lock:
            return method(env, *args, **keywords)

    return cast(Method, locked)


def between_calls(method: Method) -> Method:
    """As `exclusive`, but raises if this thread is already inside a call of the env."""
    locked = exclusive(method)

    @wraps(method)
    def checked(env: Any, /, *args: Any, **keywords: Any) -> Any:
        if env._core.lock._is_owned():
            raise RuntimeError(
                "the env is in the middle of another call, as a signal handler may find it: "
                "let the handler set a flag, and save or load between steps"
            )
        return locked(env, *args, **keywords)

    return cast(Method, checked)
