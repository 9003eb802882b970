"""The `MjModel` as a task sees it."""

from typing import Any

import numpy as np

from phyz_env._physics.links import WholeGeoms, first_hulls
from phyz_env._physics.model import Model
from phyz_env._tasks.arrays.tape import note
from phyz_env._tasks.arrays.traced import in_scope, read_only

# The parts of an `MjModel` through which a varied field can be read.
_PREFIXES = {"opt": "", "joint": "dof_", "jnt": "dof_"}
_PREFIXES |= {kind: f"{kind}_" for kind in ("body", "geom", "pair", "tendon", "actuator")}


class ReadOnlyModel:
    """An `MjModel`, or a part of one. A change to it would not reach the kernel, so it is refused."""

    _source: Any
    _varied: Model | None
    _prefix: str  # of the fields of an element, such as `model.body("torso")`

    def __init__(self, source: Any, varied: Model | None = None, prefix: str = "") -> None:
        vars(self).update(_source=source, _varied=varied, _prefix=prefix)

    def __getattr__(self, name: str) -> Any:
        value, m = getattr(self._source, name), self._varied
        if m is not None and self._prefix + name in m.cells and in_scope():
            own = getattr(m, self._prefix + name)
            if self._prefix:
                own = own[m.dof_jntid == self._source.id if self._prefix == "dof_" else [self._source.id]]
            note(self._prefix + name, self._source.id if self._prefix else None)
            return read_only(own.reshape(value.shape))
        if isinstance(value, np.ndarray):
            value = value.view()
            value.flags.writeable = False
        if isinstance(value, np.ndarray | int | float | str | bytes):
            return value
        return ReadOnlyModel(value, m, _PREFIXES[name]) if name in _PREFIXES else ReadOnlyModel(value)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return ReadOnlyModel(self._source(*args, **keywords), self._varied, self._prefix)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a task cannot change the model's {name}; the env's keyword vary can")


def model_view(compiled: Any, varied: Model | None = None) -> ReadOnlyModel:
    return ReadOnlyModel(compiled if first_hulls(compiled).all() else WholeGeoms(compiled), varied)
