"""The traced physics, run on Python floats with MuJoCo's contacts in place of our own."""

from typing import Any

import mujoco
import numpy as np

from phyz_env._physics.data.data import Data
from phyz_env._physics.forward import ThreadEngine
from phyz_env._physics.model import Model
from phyz_env._trace.graph import Vector
from phyz_env._trace.ops import vector

_MAX_NEWTON_STEPS = 100  # as in forward.wgsl
_IN_GAP = 1  # as the `exclude` of a contact


class FloatWorld:
    """What thread_step.wgsl and forward.wgsl do with the stages, in float64, fed MuJoCo's contacts."""

    def __init__(self, m: Any, model: Model | None = None) -> None:
        self._m, self._scratch = m, mujoco.MjData(m)
        self._dynamics = ThreadEngine(model or Model(m), max_contacts=1000)
        self._dynamics.set_extra_state(self._dynamics.initial_extra_state(None))

    def step(self, q: Any, v: Any, ctrl: Any, **extra_state: Any) -> Data:
        """One physics step. Gives what a task would read afterwards."""
        dynamics = self._dynamics
        base, offset = dynamics.skeleton.split(vector(q))
        dynamics.start(base, offset, vector(v), vector(ctrl))
        for name, variables in dynamics.extra_state.items():
            variables.set(np.ravel(extra_state.get(name, variables.get())))
        dynamics.begin_substep()
        for stage in range(dynamics.integrator.stages):
            dynamics.kinematics()
            self._collide(dynamics.data(base).qpos)
            dynamics.make_constraint()
            dynamics.smooth_forces()
            self._solve()
            dynamics.integrate(stage)
        return dynamics.data(base)

    def _solve(self) -> bool:
        """Whether it converged."""
        solver = self._dynamics.solver
        for steps in range(1, _MAX_NEWTON_STEPS):
            self._dynamics.newton_step()
            if not solver.active_set_changed():
                return True
            if steps >= solver.full_steps:
                solver.linesearch(steps == solver.full_steps)
        return False

    def _collide(self, q: Vector) -> None:
        """Lists MuJoCo's contacts as collide.wgsl would, with our own margins."""
        m, d, collision = self._m, self._scratch, self._dynamics.collision
        d.qpos = np.array(q, float)
        d.mocap_pos.flat, d.mocap_quat.flat = collision.skeleton.mocap_pos.get(), collision.skeleton.mocap_quat.get()
        mujoco.mj_fwdPosition(m, d)
        numbers = {pair.geoms: k for k, pair in enumerate(collision.pairs)}
        found = ((numbers[tuple(c.geom)], c) for c in d.contact if c.exclude <= _IN_GAP)
        listed = sorted(((k, c) for k, c in found if not c.exclude or collision.pairs[k].gap), key=lambda x: x[0])
        collision.contact_index.clear_contact_index()
        for slot, (number, c) in enumerate(listed):
            collision.contact_index.count_contact(number)
            pair = collision.pairs[number]
            position = c.pos - np.array(self._dynamics.placed.origins[pair.tree], float)
            values = [number << collision.key_bits, pair.margin - c.dist, *position, *c.frame[:6]]
            for place, value in zip(collision.fields.values(), values, strict=True):
                place.store(value, slot)
