"""What the keyword `vary` declares: which entries of a model each world holds itself, and how resets draw them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from phyz_env._checks import checked_value, suggestion
from phyz_env._physics.model import AFFINE, CAPSULE, CYLINDER, DC_MOTOR, FREE, MUSCLE, PID, SPHERE, Model, enabled
from phyz_env._physics.set_const import CENTRE_FIELDS, INERTIAL_FIELDS, PLACING_FIELDS
from phyz_env._physics.smooth.coefficients import tendon_armature
from phyz_env._program.randomisation.obstacles import obstacle_to

Vary: TypeAlias = Mapping[str, Mapping[str, Any] | Sequence[Mapping[str, Any]]] | Sequence[str]

SCALE, OFFSET, RANGE = OPERATIONS = ("scale", "offset", "range")
_OPTIONS = (*OPERATIONS, "names", "columns", "log", "shared", "inertia")


class _Kind(NamedTuple):
    element: str  # what `names` names
    columns: int = 0  # that can be chosen
    drawn: tuple[int, ...] = ()  # the columns that a draw moves by default
    apart: bool = False  # Each column gets a number of its own.
    flags: tuple[str, ...] = ()  # which switch it off


_KINDS = {
    "body_mass": _Kind("body"),
    "body_inertia": _Kind("body"),
    "body_ipos": _Kind("body", 3, (0, 1, 2), apart=True),
    "geom_friction": _Kind("geom", 3, (0,), flags=("constraint", "contact")),
    "pair_friction": _Kind("pair", 5, (0, 1), flags=("constraint", "contact")),
    "dof_damping": _Kind("joint", flags=("damper",)),
    "dof_armature": _Kind("joint"),
    "dof_frictionloss": _Kind("joint", flags=("constraint", "frictionloss")),
    "actuator_gainprm": _Kind("actuator", 3, (0,), flags=("actuation",)),
    "actuator_biasprm": _Kind("actuator", 3, (0, 1, 2), flags=("actuation",)),
    "actuator_kp": _Kind("actuator", flags=("actuation",)),
    "actuator_kd": _Kind("actuator", flags=("actuation",)),
    "gravity": _Kind("", 3, (0, 1, 2), apart=True, flags=("gravity",)),
}
_DRAWN_THROUGH_OTHERS = ("actuator_kp", "actuator_kd")
DYNAMICS_FIELDS = tuple(key for key in _KINDS if key not in _DRAWN_THROUGH_OTHERS)
_PLACE, _TURN = (3, (0, 1, 2), True), (4, (1, 2, 3), True)
_KINDS |= {
    "qpos0": _Kind("joint"),
    "jnt_stiffness": _Kind("joint", flags=("spring",)),
    "actuator_gear": _Kind("actuator", flags=("actuation",)),
    "actuator_forcerange": _Kind("actuator", flags=("actuation",)),
    "geom_solref": _Kind("geom", 2, (0,), flags=("constraint", "contact")),
    "geom_size": _Kind("geom", 3, (0, 1, 2)),
    "geom_pos": _Kind("geom", *_PLACE),
    "body_pos": _Kind("body", *_PLACE),
    "body_quat": _Kind("body", *_TURN),
    "site_pos": _Kind("site", *_PLACE),
    "geom_rgba": _Kind("geom", *_PLACE),
    "cam_pos": _Kind("camera", *_PLACE),
    "cam_quat": _Kind("camera", *_TURN),
    "light_pos": _Kind("light", *_PLACE),
    "light_dir": _Kind("light", *_PLACE),
}
FIELDS = tuple(key for key in _KINDS if key not in _DRAWN_THROUGH_OTHERS)
# Those that frames depend on. Cameras track centres of mass.
DRAWN_FIELDS: tuple[str, ...] = (*CENTRE_FIELDS, *PLACING_FIELDS, "qpos0", "site_pos", "geom_rgba")
DRAWN_FIELDS += ("cam_pos", "cam_quat", "light_pos", "light_dir")
_SIZE_COLUMNS = {SPHERE: 1, CAPSULE: 2, CYLINDER: 2}  # that a shape uses, where not all three


class Target(NamedTuple):
    """An entry of a field, counted as if that were flat."""

    field: str
    entry: int
    sign: float = 1.0  # of an offset or a range
    follows: bool = False  # It grows by the same factor as the last entry before it that does not follow.


@dataclass(frozen=True)
class Draw:
    """Each group of targets takes one random number. The bounds are only those that the worlds start with."""

    key: str
    operation: str
    log: bool
    groups: tuple[tuple[Target, ...], ...]
    bounds: tuple[float, float] = field(compare=False)

    @property
    def attribute(self) -> str:
        return f"{self.key}_{self.operation}"

    @property
    def targets(self) -> list[Target]:
        return [target for group in self.groups for target in group]


@dataclass(frozen=True)
class Variation:
    """Equal variations give equal kernels."""

    entries: tuple[tuple[str, tuple[int, ...]], ...] = ()  # by field
    draws: tuple[Draw, ...] = ()  # in the order in which they apply

    def masks(self, m: Model) -> dict[str, NDArray[np.bool_]]:
        shapes = {name: getattr(m, name).shape for name, _ in self.entries}
        return {name: np.isin(np.arange(np.prod(shapes[name])), at).reshape(shapes[name]) for name, at in self.entries}


def label(m: Model, name: str, entry: int) -> str:
    """An entry in words, for errors."""
    kind, values = _KINDS[name].element, getattr(m, name)
    element, column = divmod(entry, values[0].size)
    if not kind:
        return f"{name}[{entry}]"
    if name.startswith("dof_") or name == "qpos0":
        element = int(np.searchsorted(m.jnt_qposadr if name == "qpos0" else m.jnt_dofadr, element, "right")) - 1
    return f"{name}{f'[{column}]' if values.ndim > 1 else ''} of {_named(m, kind, element)}"


def checked_variation(vary: Any, m: Model, assigns: Any = None, *, joint_actuation: bool = False) -> Variation:
    """The form of `vary` and of a task's `assigns`. Whether the bounds give valid values is for validity.py to say."""
    vary, assigns = ({} if x is None else x for x in (vary, assigns))
    if not isinstance(assigns, Mapping):
        raise TypeError(f"assigns must be a dict such as {{'geom_pos': 'target'}}, got {assigns!r}")
    if isinstance(vary, list | tuple) and all(isinstance(key, str) for key in vary):
        vary = {key: {} for key in vary}
    if not isinstance(vary, Mapping):
        raise TypeError(f"vary must be a list of fields, or a dict such as {{'body_mass': {{...}}}}; got {vary!r}")
    entries: dict[str, set[int]] = {}
    draws: list[Draw] = []
    for key, terms in (*vary.items(), *((key, {} if x is None else {"names": x}) for key, x in assigns.items())):
        if key not in _KINDS:
            raise ValueError(f"{key!r} cannot vary{suggestion(key, _KINDS)}")
        for flag in _KINDS[key].flags:
            if not enabled(m, flag):
                raise ValueError(f'varying {key} would have no effect: the model has the flag {flag}="disable"')
        if joint_actuation and _KINDS[key].element == "actuator":
            raise ValueError(f"varying {key} would have no effect with actuation='joints'")
        for options in terms if isinstance(terms, list | tuple) and terms else [terms]:
            term = _Term(m, key, options)
            for target in term.held():
                entries.setdefault(target.field, set()).add(target.entry)
            draws += term.draws()
    return Variation(tuple((name, tuple(sorted(entries[name]))) for name in FIELDS if name in entries), tuple(draws))


class _Term:
    """One dict of options."""

    def __init__(self, m: Model, key: str, options: Any) -> None:
        self._model, self._key, self._kind, self._name = m, key, _KINDS[key], f"vary[{key!r}]"
        if not isinstance(options, Mapping):
            raise TypeError(
                f"{self._name} must be a dict such as {{'scale': (0.8, 1.2)}} or a list of them, got {options!r}"
            )
        if key in (*INERTIAL_FIELDS, "body_pos", "body_quat") and np.any(
            tendon_armature(m)
        ):  # set_const.py would leave that out of the weights.
            raise ValueError(f"{self._name} cannot be used with a tendon's armature")
        absent = {"names": not self._kind.element, "columns": not self._kind.columns, "inertia": key != "body_mass"}
        known = [option for option in _OPTIONS if not absent.get(option)]
        for option in options:
            if option not in known:
                raise ValueError(f"{self._name} has no option {option!r}{suggestion(option, known)}")
        self._options, self._operations = options, [option for option in options if option in OPERATIONS]
        if len(self._operations) > 1:
            raise ValueError(f"{self._name} has both {' and '.join(self._operations)}: give a list of dicts, one each")
        if not self._operations and (idle := set(options) - {"names"}):
            raise ValueError(f"{self._name} has {min(idle)!r}, which needs a scale, an offset or a range")
        self._log, self._shared, self._inertia = (
            checked_value(f"{self._name}[{option!r}]", options.get(option, False), False)
            for option in ("log", "shared", "inertia")
        )
        self._elements = self._chosen(options.get("names"))

    def held(self) -> Iterator[Target]:
        for element in self._elements:
            yield from self._targets(element, range(self._kind.columns))

    def draws(self) -> Iterator[Draw]:
        for operation in self._operations:
            columns = self._columns()
            parts = [[column] for column in columns] if self._kind.apart else [columns]
            lists = [[self._targets(element, part) for element in self._elements] for part in parts]
            groups = [sum(part, []) for part in lists] if self._shared else [x for part in lists for x in part]  # noqa: RUF017
            bounds = checked_value(f"{self._name}[{operation!r}]", self._options[operation], (0.0, 0.0))
            draw = Draw(self._key, operation, self._log, tuple(tuple(group) for group in groups if group), bounds)
            if not draw.groups:
                raise ValueError(f"{self._name} would have no effect: these elements use none of its columns")
            yield draw

    def _columns(self) -> list[int]:
        given, count = self._options.get("columns", self._kind.drawn), self._kind.columns
        columns = list(given) if np.iterable(given) else [given]
        whole = all(isinstance(x, int | np.integer) and not isinstance(x, bool) and 0 <= x < count for x in columns)
        if count and not (whole and columns):
            raise ValueError(f"{self._name}['columns'] must be one or more of 0 to {count - 1}, got {given!r}")
        return sorted(set(map(int, columns)))

    def _chosen(self, names: Any) -> list[int]:
        m, kind = self._model, self._kind.element
        if not kind:
            return [0]
        if names is None:
            chosen = [k for k in range(len(m.names[kind])) if not self._obstacle(k) and self._is_usual(k)]
            if not chosen:
                raise ValueError(f"the model has no {kind} with a {self._key} to vary")
            return chosen
        keys = list(names) if np.iterable(names) and not isinstance(names, str) else [names]
        if not keys:
            raise ValueError(f"{self._name}['names'] is empty")
        return sorted({k for key in keys for k in self._matching(key)})

    def _matching(self, key: Any) -> list[int]:
        m, kind = self._model, self._kind.element
        if isinstance(key, bool):
            raise TypeError(f"{self._name}['names'] takes names and indices, got {key!r}")
        if isinstance(key, str) and key not in m.names[kind]:
            found = [k for k, name in enumerate(m.names[kind]) if name and fnmatchcase(name, key)]
            if usable := [k for k in found if not self._obstacle(k)]:
                return usable
            key = found[0] if found else key
        index = m.index(kind, key)
        if obstacle := self._obstacle(index):
            raise ValueError(f"{self._key} of {_named(m, kind, index)} cannot vary: {obstacle}")
        return [index]

    def _is_usual(self, k: int) -> bool:
        """Whether an element varies when none is named."""
        m, key = self._model, self._key
        if key in INERTIAL_FIELDS and self._kind.element == "body":
            return bool(m.body_mass[k] > 0)
        if key == "jnt_stiffness":
            return bool(m.jnt_type[k] != FREE or m.jnt_stiffness[k])
        if key.startswith("dof_"):
            return bool(m.jnt_type[k] != FREE or getattr(m, key)[m.dof_jntid == k].any())
        if key == "geom_friction":
            return bool((m.geom_contype | m.geom_conaffinity)[m.geom_index == k].any())
        return True

    def _obstacle(self, k: int) -> str | None:
        m, key = self._model, self._key
        if key not in (*DYNAMICS_FIELDS, *_DRAWN_THROUGH_OTHERS):
            return obstacle_to(m, key, k)
        if self._kind.element == "body" and (k == 0 or (self._inertia and m.body_mass[k] <= 0)):
            return "it has no mass"
        if key == "dof_frictionloss" and np.not_equal(*(m.dof_solref[m.jnt_dofadr[k]] > 0)):
            return "its solreffriction has one positive number"
        if key in ("actuator_biasprm", "actuator_kp", "actuator_kd") and m.actuator_biastype[k] != AFFINE:
            return "its bias is not affine" if m.actuator_biastype[k] else "it has no bias, as a motor has none"
        if key == "actuator_gainprm" and m.actuator_gaintype[k] == MUSCLE and m.actuator_gainprm[k, 2] < 0:
            return "it is a muscle with a scale, and no force"
        if key == "actuator_gainprm" and m.actuator_gaintype[k] in (DC_MOTOR, PID):
            return "a dcmotor's or a pid's is not a gain"
        if (
            key == "actuator_kp"
            and m.actuator_gaintype[k] != PID
            and m.actuator_gainprm[k, 0] != -m.actuator_biasprm[k, 1]
        ):
            return "it is not a position servo"
        return None

    def _targets(self, k: int, columns: Any) -> list[Target]:
        m, key = self._model, self._key

        def of(name: str, columns: Any, sign: float = 1.0, follows: bool = False) -> list[Target]:
            return [Target(name, k * getattr(m, name)[0].size + column, sign, follows) for column in columns]

        if key == "body_mass":
            return of(key, [0]) + of("body_inertia", range(3) if self._inertia else (), follows=True)
        if key == "qpos0":
            return [Target(key, int(m.jnt_qposadr[k]))]
        if key in ("jnt_stiffness", "actuator_gear"):
            return of(key, [0])
        if key == "actuator_forcerange":
            return of(key, [0], -1.0) + of(key, [1])
        if key == "geom_size":
            return of(key, [column for column in columns if column < _SIZE_COLUMNS.get(m.geom_type[k], 3)])
        if self._kind.element == "joint":
            return [Target(key, dof) for dof in np.flatnonzero(m.dof_jntid == k).tolist()]
        if key == "actuator_kp":
            own = of("actuator_gainprm", () if m.actuator_gaintype[k] == PID else [0])
            return own + of("actuator_biasprm", [1], -1.0)
        if key == "actuator_kd":
            gain, (_, by_length, by_velocity) = m.actuator_gainprm[k, 0], m.actuator_biasprm[k, :3]
            velocity_servo = m.actuator_gaintype[k] != PID and by_length == 0 and gain == -by_velocity != 0
            return of("actuator_gainprm", [0] if velocity_servo else ()) + of("actuator_biasprm", [2], -1.0)
        if key == "actuator_gainprm" and m.actuator_gaintype[k] == MUSCLE:
            return of(key, set(columns) & {2} if "columns" in self._options else [2])
        if key == "actuator_gainprm" and m.actuator_gaintype[k] != AFFINE:
            return of(key, set(columns) & {0})
        return of(key, range(3) if key == "body_inertia" else columns)


def _named(m: Model, kind: str, index: int) -> str:
    name = m.names[kind][index]
    return f"{kind} {name!r}" if name else f"{kind} #{index}"
