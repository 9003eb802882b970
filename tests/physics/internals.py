"""The tests' only way into the physics: its stages, run on Python floats, and a task that shows its forces."""

from unittest import mock

import numpy as np

from phyz_env import PhyzVectorEnv
from phyz_env._physics.constraint import cg
from phyz_env._physics.forward import ThreadEngine
from phyz_env._physics.model import Model
from phyz_env._physics.smooth.actuation import Actuation
from phyz_env._physics.smooth.articulated import Articulated
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.passive import fluid_forces, spring_damper_forces
from phyz_env._physics.smooth.rne import inertial_forces, link_inertias
from phyz_env._physics.smooth.tendons import tendon_paths
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._physics.team.engine import needs_team
from phyz_env._physics.team.kernel import TeamShape
from phyz_env._program.program import Options, build_program
from phyz_env._tasks.bare import Bare
from phyz_env._trace.ops import vector, zeros
from phyz_env._verify import floats as verification


def floats(values):
    return np.array(values, float)


def smooth_stages(m, q, v, ctrl):
    """The forces, and the acceleration without constraints, under the names of `MjData`."""
    model = Model(m)
    skeleton = Skeleton(model)
    q, v = vector(q), vector(v)
    kinematics, inertias = Kinematics(skeleton, zeros(m.nq), q), link_inertias(skeleton)
    rates = kinematics.to_links(v)

    def at_joints(forces):
        return kinematics.from_links(kinematics.joint_forces(forces))

    fields = {
        "qfrc_actuator": Actuation(kinematics, v, vector(ctrl), zeros(m.na)).qfrc_actuator,
        "qfrc_bias": at_joints(inertial_forces(kinematics, inertias, rates)),
        "qfrc_fluid": at_joints(fluid_forces(kinematics, kinematics.motions(rates))),
    }
    fields["qfrc_passive"] = spring_damper_forces(kinematics, v) + fields["qfrc_fluid"]
    total = fields["qfrc_actuator"] + fields["qfrc_passive"] - fields["qfrc_bias"]
    tree = Articulated(kinematics, inertias, vector(m.dof_armature), kinematics.to_links(total))
    fields["qacc_smooth"] = kinematics.from_links(tree.rates)
    return {name: floats(values) for name, values in fields.items()}


def tendons_at(m, q):
    """`ten_length` and `ten_J`."""
    paths = tendon_paths(Kinematics(Skeleton(Model(m)), zeros(m.nq), vector(q)))
    return floats([path.length for path in paths]), floats([path.row for path in paths])


class FloatWorld(verification.FloatWorld):
    @mock.patch.object(cg, "_TOLERANCE", 1e-24)  # The kernel's suit float32.
    @mock.patch("phyz_env._physics.constraint.solver._SLACK", 1e-10)
    def _solve(self):
        assert super()._solve(), "the solver did not converge"


class _Forces(Bare):
    id = "Forces"

    def observe(self, data):
        return {"qfrc_constraint": data.qfrc_constraint, "cfrc_ext": data.cfrc_ext}


def forces_env(path, num_envs, **keywords):
    """An env whose observation is `qfrc_constraint` and then `cfrc_ext`."""
    return PhyzVectorEnv(path, num_envs, task=_Forces, **keywords)


class _Sensing(Bare):
    id = "Sensing"

    def observe(self, data):
        return {f"sensor {k}": data.sensor(k) for k in range(len(data.model.sensor_type))}


def sensors_env(model, num_envs, **keywords):
    """An env whose observation is `sensordata`."""
    return PhyzVectorEnv(model, num_envs, task=_Sensing, **keywords)


def kernel_source(model, **keywords):
    """The kernel that holds the physics."""
    team = TeamShape(32, False, 4096, False) if needs_team(model) else None
    program = build_program(model, Bare(**keywords), Options(team=team))
    return (program.team or program).source


def candidate_pairs(m):
    return [pair.geoms for pair in ThreadEngine(Model(m)).collision.pairs]
