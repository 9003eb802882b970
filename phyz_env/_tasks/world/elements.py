"""A world's bodies, geoms, sites, joints and actuators, as a task finds them by name."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NoReturn

import numpy as np

from phyz_env._physics.model import BALL, FREE
from phyz_env._physics.smooth.frames import BODY, GEOM, SITE
from phyz_env._tasks.arrays.tape import note
from phyz_env._tasks.arrays.traced import read_only
from phyz_env._tasks.world import hints
from phyz_env._tasks.world.access import Access, Knows
from phyz_env._tasks.world.readings import LINK, FrameId, Readings


class View:
    """Refuses unknown attributes, since a misspelt one would otherwise be set to no effect."""

    _access: Access
    _name: int | str = ""

    def __init__(self, access: Access, **others: Any) -> None:
        vars(self).update(others, _access=access)

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("_"):
            note(name, self._name)
        return super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        if hasattr(type(self), name):
            return object.__getattribute__(self, name)  # Raises the property's own error again.
        self._unknown(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if not hasattr(type(self), name):
            self._unknown(name)
        self._access.check_writable(name)
        getattr(self, name)[...] = value

    def _unknown(self, name: str) -> NoReturn:
        known = [name for name in dir(type(self)) if not name.startswith("_")]
        kind = type(self).__name__.lower()
        hint = hints.for_world(name, known) if kind == "world" else hints.for_element(kind, name, known)
        raise AttributeError(f"a {kind} has no {name!r}{hint}")


class Element(View):
    _index: int

    def __init__(self, access: Access, name: int | str) -> None:
        super().__init__(access, _name=name, _index=access.model.index(type(self).__name__.lower(), name))


class Frame(Element):
    """An element with a pose. Vectors are in world axes, and `vector @ xmat` converts one to the element's axes."""

    @property
    def xpos(self) -> Any:
        return read_only(self._pose().xpos(self._frame()))

    @property
    def xmat(self) -> Any:
        return read_only(self._pose().xmat(self._frame()))

    @property
    def xquat(self) -> Any:
        return read_only(self._pose().xquat(self._frame()))

    @property
    def linvel(self) -> Any:
        """The linear velocity of the point `xpos`."""
        return read_only(self._access.read("linvel", Knows.VELOCITIES).velocity(self._frame())[1])

    @property
    def angvel(self) -> Any:
        return read_only(self._access.read("angvel", Knows.VELOCITIES).velocity(self._frame())[0])

    @property
    def jacp(self) -> Any:
        """Of shape (3, nv): `jacp @ qvel` is `linvel`."""
        return read_only(self._pose().jacobian(self._frame())[1])

    @property
    def jacr(self) -> Any:
        """Of shape (3, nv): `jacr @ qvel` is `angvel`."""
        return read_only(self._pose().jacobian(self._frame())[0])

    def _pose(self) -> Readings:
        return self._access.poses(self._frame().body)

    def _frame(self) -> FrameId:
        raise NotImplementedError


class Solid(Frame):
    def touches(self, other: Solid | None = None) -> Any:
        """Whether it has a contact with another body or geom, or with anything."""
        return read_only(self._access.touching("a contact").contact_count(*self._sides(other))) > 0.0

    def contact_force(self, other: Solid | None = None) -> Any:
        """The total force on it from its contacts with `other`, or with anything."""
        self._access.solver_reads.add("contacts")
        return read_only(self._access.read("a contact's force", Knows.FORCES).contacts(*self._sides(other))[1:])

    def _sides(self, other: Solid | None) -> tuple[Collection[int], Collection[int]]:
        if not isinstance(other, Solid | None):
            raise TypeError(f"the other side of a contact must be world.geom(name) or world.body(name), got {other!r}")
        note(type(other), other and other._name)
        return range(self._access.model.ngeom) if other is None else other._geoms(), self._geoms()

    def _geoms(self) -> frozenset[int]:
        raise NotImplementedError


class Site(Frame):
    def _frame(self) -> FrameId:
        return FrameId(SITE, self._index, self._access.model.site_bodyid[self._index])


class Geom(Solid):
    def _frame(self) -> FrameId:
        first = min(self._geoms())
        return FrameId(GEOM, first, self._access.model.geom_bodyid[first])

    def _geoms(self) -> frozenset[int]:
        return frozenset(np.flatnonzero(self._access.model.geom_index == self._index).tolist())


class Body(Solid):
    @property
    def subtree_com(self) -> Any:
        m = self._access.model
        for body in np.flatnonzero(m.body_mocapid >= 0).tolist() if self._index == 0 else ():
            self._access.poses(body)
        return read_only(self._access.poses(self._index).subtree_com(self._index))

    @property
    def xfrc_applied(self) -> Any:
        """A force and then a torque at its centre of mass, which `control` sets for one step."""
        return self._access.get("xfrc_applied")[self._index]

    @property
    def mocap_pos(self) -> Any:
        return self._mocap("mocap_pos")

    @property
    def mocap_quat(self) -> Any:
        return self._mocap("mocap_quat")

    def _mocap(self, name: str) -> Any:
        m = self._access.model
        if m.body_mocapid[self._index] < 0:
            raise ValueError(f'body {m.names["body"][self._index]!r} has no {name}, since it lacks mocap="true"')
        return self._access.get(name)[m.body_mocapid[self._index]]

    def _frame(self) -> FrameId:
        return FrameId(BODY, self._index, self._index)

    def _geoms(self) -> frozenset[int]:
        return frozenset(np.flatnonzero(self._access.model.geom_bodyid == self._index).tolist())


class Link(Solid):
    """A URDF's link on a fixed joint. It has its own frame and geoms, and its mass is part of the body above it."""

    _name: str

    def __init__(self, access: Access, name: str) -> None:
        View.__init__(self, access, _name=name)

    def _unknown(self, name: str) -> NoReturn:
        if hasattr(Body, name):
            m = self._access.model
            body = m.names["body"][m.urdf_links[self._name].body]
            raise AttributeError(f"link {self._name!r} has no {name}: it is fixed to body {body!r}, which has its mass")
        super()._unknown(name)

    def _frame(self) -> FrameId:
        return FrameId(LINK, self._name, self._access.model.urdf_links[self._name].body)

    def _geoms(self) -> frozenset[int]:
        return frozenset(self._access.model.urdf_links[self._name].geoms)


class Joint(Element):
    """As in MuJoCo, a hinge's or a slide's arrays have one entry."""

    @property
    def qpos(self) -> Any:
        return self._part("qpos", self._access.model.jnt_qposadr, {FREE: 7, BALL: 4})

    @property
    def qvel(self) -> Any:
        return self._part("qvel", self._access.model.jnt_dofadr, {FREE: 6, BALL: 3})

    def _part(self, name: str, addresses: Any, widths: dict[int, int]) -> Any:
        width = widths.get(self._access.model.jnt_type[self._index], 1)
        return self._access.get(name)[addresses[self._index] :][:width]


class Actuator(Element):
    """As in MuJoCo, its force has one entry, and its `ctrl` has one for each input."""

    @property
    def ctrl(self) -> Any:
        m = self._access.model
        return self._access.get("ctrl")[m.actuator_ctrladr[self._index] :][: m.actuator_ctrlnum[self._index]]

    @property
    def force(self) -> Any:
        return read_only(self._access.read("an actuator's force", Knows.FORCES).field("actuator_force")[[self._index]])
