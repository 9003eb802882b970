"""The arrays that a task declares: each world's memory, and the tables that all worlds share."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from phyz_env._checks import suggestion
from phyz_env._tasks.arrays.plain import is_plain
from phyz_env._tasks.arrays.tape import note
from phyz_env._tasks.arrays.traced import unwrap, wrap
from phyz_env._tasks.world.access import Access, Constants


class TaskMemory(Mapping[str, Any]):
    def __init__(self, access: Access, kind: str) -> None:
        if access.kept is None:
            raise AttributeError(f"{kind} is not known in {access.where}")
        self._access, self._kind, self._arrays = access, kind, access.kept[kind]

    def __getitem__(self, name: str) -> Any:
        if name not in self._arrays:
            hint = suggestion(name, self._arrays) if self._arrays else f"; declare {self._kind} = {{{name!r}: shape}}"
            for kind, arrays in (self._access.kept or {}).items():
                hint = f"; use world.{kind}[{name!r}]" if name in arrays else hint
            raise KeyError(f"the task declares no {self._kind} {name!r}{hint}")
        note(name)
        return self._access.shown(self._arrays[name], self._kind)

    def __setitem__(self, name: str, value: Any) -> None:
        """As in a dict, the old array is not modified. Assigning it back, as += does, keeps it in place."""
        values = np.full(self[name].shape, 0.0, self._arrays[name].dtype)
        self._access.check_writable(self._kind)
        wrap(values)[...] = value
        given = np.asarray(value) if is_plain() else unwrap(value)
        if given.__array_interface__ != self._arrays[name].__array_interface__:
            self._arrays[name] = values

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("_access", "_kind", "_arrays"):
            raise AttributeError(f"write world.{self._kind}[{name!r}]")
        super().__setattr__(name, value)


class Tables(Mapping[str, Any]):
    def __init__(self, constants: Constants) -> None:
        self._constants, self._names = constants, constants.tables()

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            hint = suggestion(name, self._names) if self._names else f"; declare tables = {{{name!r}: array}}"
            raise KeyError(f"the task declares no table {name!r}{hint}")
        note(name)
        return self._constants.table(name)

    def __setitem__(self, name: str, value: Any) -> None:
        raise TypeError("all worlds share the tables, so a task cannot change them; the env's set_table can")

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
