"""The world that a task's methods receive."""

from collections.abc import Callable, Iterable
from typing import Any, cast

from phyz_env._checks import whole_number
from phyz_env._physics.smooth.tendons import is_fixed
from phyz_env._tasks.arrays.tape import note
from phyz_env._tasks.arrays.traced import USE_MEMORY, read_only
from phyz_env._tasks.world import scans
from phyz_env._tasks.world.access import KEPT, Knows
from phyz_env._tasks.world.elements import Actuator, Body, Geom, Joint, Link, Site, View
from phyz_env._tasks.world.loops import MOST_PASSES, repeat
from phyz_env._tasks.world.memory import Tables, TaskMemory
from phyz_env._tasks.world.model_view import model_view
from phyz_env._tasks.world.random import Random
from phyz_env._tasks.world.readings import senses_forces

_MOST_SETTLE_STEPS = 10_000


def _state(name: str) -> Any:
    return property(lambda world: world._access.get(name))


def _field(name: str, needs: Knows = Knows.VELOCITIES) -> Any:
    return property(lambda world: read_only(world._access.read(name, needs).field(name)))


def _solved(name: str) -> Any:
    def read(world: "World") -> Any:
        world._access.solver_reads.add(name)
        return read_only(world._access.read(name, Knows.FORCES).field(name))

    return property(read)


class World(View):
    """One world, under the names of `MjData`. Its arrays are traced: they stand for the values in any world and step.

    As after `mj_step`, derived fields come from the last evaluation of the dynamics, one physics step earlier.

    Attributes:
        action: The step's action, which is 0 after a reset.
        dt: The seconds in one step.
        steps: How many steps the episode has finished.
        substep: In the method of that name, how many physics steps the step has finished.
    """

    qpos, qvel, act, ctrl = map(_state, ("qpos", "qvel", "act", "ctrl"))
    mocap_pos, mocap_quat, xfrc_applied = map(_state, ("mocap_pos", "mocap_quat", "xfrc_applied"))
    qfrc_applied, eq_active = map(_state, ("qfrc_applied", "eq_active"))
    action, dt, steps, substep = map(_state, ("action", "dt", "steps", "substep"))
    actuator_force, qfrc_actuator = _field("actuator_force", Knows.FORCES), _field("qfrc_actuator", Knows.FORCES)
    cinert, cvel, ten_length, ten_velocity = map(_field, ("cinert", "cvel", "ten_length", "ten_velocity"))
    qfrc_bias = _field("qfrc_bias")
    qacc, qfrc_constraint = map(_solved, ("qacc", "qfrc_constraint"))

    @property
    def mass_matrix(self) -> Any:
        """Of shape (nv, nv), as `mj_fullM` gives it."""
        return read_only(self._access.read("mass_matrix", Knows.POSES).field("mass_matrix"))

    @property
    def cfrc_ext(self) -> Any:
        m = self._access.model
        if len(m.eq_type) or not all(is_fixed(m, tendon) for tendon in range(m.ntendon)):
            self._access.solver_reads.add("cfrc_ext")  # Without contacts, these would still be the last episode's.
        return read_only(self._access.read("cfrc_ext", Knows.FORCES).field("cfrc_ext"))

    @property
    def time(self) -> Any:
        within = "substep" in self._access.state
        return self.steps * self.dt + self.substep * self._access.model.timestep if within else self.steps * self.dt

    @property
    def ncon(self) -> Any:
        geoms = range(self._access.model.ngeom)
        return read_only(self._access.touching("ncon").contact_count(geoms, geoms))

    @property
    def model(self) -> Any:
        """The `MjModel`. The arrays that the env varies are the world's own, and `reset` may change them."""
        return model_view(self._access.constants.model(), self._access.own_field)

    @property
    def index(self) -> Any:
        """Which of the env's worlds this is, from 0."""
        return read_only(self._access.constants.index())

    @property
    def tables(self) -> Tables:
        return Tables(self._access.constants)

    @property
    def memory(self) -> TaskMemory:
        return TaskMemory(self._access, "memory")

    @property
    def persistent(self) -> TaskMemory:
        """Memory that outlasts an episode. Only a reset with a seed clears it."""
        return TaskMemory(self._access, "persistent")

    @property
    def random(self) -> Random:
        return Random(self._access)

    @property
    def previous(self) -> "World":
        """The state and the poses from which the physics of this step started."""
        if self._access.previous is None:
            raise AttributeError(f"{self._access.where} has no previous world; {USE_MEMORY}")
        return World(self._access.previous, _name="previous")

    def body(self, name: int | str) -> Body:
        m = self._access.model
        if isinstance(name, str) and name in m.urdf_links and name not in m.names["body"]:
            return cast(Body, Link(self._access, name))  # It explains the attributes that it lacks.
        return Body(self._access, name)

    def geom(self, name: int | str) -> Geom:
        return Geom(self._access, name)

    def site(self, name: int | str) -> Site:
        return Site(self._access, name)

    def joint(self, name: int | str) -> Joint:
        return Joint(self._access, name)

    def actuator(self, name: int | str) -> Actuator:
        return Actuator(self._access, name)

    def sensor(self, name: int | str) -> Any:
        note(name)
        m = self._access.model
        sensor = m.index("sensor", name)
        needs = Knows.FORCES if senses_forces(m.compiled, sensor) else Knows.VELOCITIES
        return read_only(self._access.read(f"the sensor {name!r}", needs).sensor(sensor))

    def rays(self, origins: Any, directions: Any, *, exclude: Any = (), groups: Iterable[int] | None = None) -> Any:
        """The metres along each ray to the first geom that is not transparent, or -1, as `mj_ray` gives them.

        Args:
            origins, directions: In the world's frame. They have 3 entries along the last axis, and broadcast.
            exclude: A body's name or index, or several. Rays pass through these and all bodies below them.
            groups: The groups of geoms that the rays meet. By default all.
        """
        return scans.rays(self._access, origins, directions, exclude, groups)

    def terrain_height(self, xy: Any, default: Any = 0.0) -> Any:
        """The height at each (x, y) of the highest static geom that can collide, or `default` where there is none."""
        return scans.terrain_height(self._access, xy, default)

    def repeat(self, change: Callable[[], Any], until: Callable[[], Any], most: int = MOST_PASSES) -> None:
        """In `reset`, calls `change()` and then `until()`, until that holds or `most` times."""

        def body() -> list[Any]:
            if change() is not None:
                raise TypeError("the function that world.repeat repeats must change the world, and return nothing")
            return []

        repeat(self._access, "world.repeat", body, lambda _: until(), 0, whole_number(most, "most", 1))

    def settle(self, steps: int) -> None:
        """At the end of `reset`, takes this many physics steps with the controls `ctrl`, before the episode starts."""
        note(steps)
        if whole_number(steps, "steps", 0) > _MOST_SETTLE_STEPS:
            raise ValueError(f"world.settle takes at most {_MOST_SETTLE_STEPS} steps, got {steps}")
        self._access.settle(int(steps))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in KEPT:
            raise AttributeError(f"set the entries of world.{name} one by one")
        super().__setattr__(name, value)
