"""Lets threads share an env: their calls take turns."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from phyz_env._gpu import runtime

Method = TypeVar("Method", bound=Callable[..., Any])


def exclusive(method: Method) -> Method:
    """Runs a method under the env's `_lock`."""

    @wraps(method)
    def locked(env: Any, /, *args: Any, **keywords: Any) -> Any:
        if not runtime.is_usable(env.gpu):  # In a forked child, the lock's holder may be a thread that is gone.
            return method(env, *args, **keywords)
        with env._lock:
            return method(env, *args, **keywords)

    return cast(Method, locked)


def between_calls(method: Method) -> Method:
    """As `exclusive`, for a method that must not find the env halfway through another."""
    locked = exclusive(method)

    @wraps(method)
    def checked(env: Any, /, *args: Any, **keywords: Any) -> Any:
        if env._lock._is_owned():
            raise RuntimeError(
                "the env is in the middle of another call, as a signal handler may find it: "
                "let the handler set a flag, and save or load between steps"
            )
        return locked(env, *args, **keywords)

    return cast(Method, checked)
