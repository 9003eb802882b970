"""The `MjModel` as a task sees it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from phyz_env._physics.links import WholeGeoms, first_hulls
from phyz_env._tasks.arrays.tape import note

# The parts of an `MjModel` through which a varied field can be reached, and what begins the names of their fields.
_PREFIXES: dict[str, tuple[str, ...]] = {"opt": ("",), "joint": ("dof_", "jnt_", ""), "camera": ("cam_",)}
_PREFIXES |= {kind: (f"{kind}_",) for kind in ("body", "geom", "site", "pair", "tendon", "actuator", "light", "cam")}
_PREFIXES["jnt"] = _PREFIXES["joint"]

Own = Callable[[str], Any]  # gives a world's own array for a field, or None if that does not vary


class ModelView:
    """An `MjModel`, or a part of one. Only a world's own fields can be changed, since the rest is in the kernel."""

    _source: Any
    _own: Own
    _prefixes: tuple[str, ...]

    def __init__(self, source: Any, own: Own = lambda _: None, prefixes: tuple[str, ...] = ("",)) -> None:
        vars(self).update(_source=source, _own=own, _prefixes=prefixes)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._source, name)
        if (own := self._own_part(name)) is not None:
            return own
        if isinstance(value, np.ndarray):
            value = value.view()
            value.flags.writeable = False
        if isinstance(value, np.ndarray | int | float | str | bytes):
            return value
        return ModelView(value, self._own, _PREFIXES[name]) if name in _PREFIXES else ModelView(value)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return ModelView(self._source(*args, **keywords), self._own, self._prefixes)

    def __setattr__(self, name: str, value: Any) -> None:
        if not hasattr(self._source, name) or (own := self._own_part(name)) is None:
            raise AttributeError(f"a task cannot change the model's {name}, unless the env's keyword vary names it")
        own[...] = value

    def _own_part(self, name: str) -> Any:
        source, value = self._source, getattr(self._source, name)
        for prefix in self._prefixes if isinstance(value, np.ndarray) else ():
            if (own := self._own(prefix + name)) is not None:
                note(prefix + name)
                if self._prefixes == ("",):
                    return own
                first = source.dofadr[0] if prefix == "dof_" else source.id if prefix else source.qposadr[0]
                return own[first:][: len(value)] if own.ndim == 1 else own[first]
        return None


def model_view(compiled: Any, own: Own = lambda _: None) -> ModelView:
    return ModelView(compiled if first_hulls(compiled).all() else WholeGeoms(compiled), own)
