"""What the Control Suite's tasks share: their models, their kind of step, and terms that recur."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import mujoco
import numpy as np

from phyz_env._load.messages import mujoco_warnings
from phyz_env.tasks import Task, World, tolerance

MOST_TRIES = 1000  # for a start in which nothing touches


def seen_from(camera: int) -> dict[str, Any]:
    """Makes one of the model's cameras the default, which `camera_id` and `camera_name` can both override."""
    return {"default_camera_config": {"type": int(mujoco.mjtCamera.mjCAMERA_FIXED), "fixedcamid": camera}}


class SuiteTask(Task):
    """An episode has 1,000 steps and never terminates. The observation has dm_control's keys, order and shapes."""

    domain: ClassVar[str]
    env_keywords: Mapping[str, Any] = seen_from(0)
    refresh = keep_shapes = True

    flat_observation: bool = False

    @property
    def xml_file(self) -> mujoco.MjSpec:
        """Only dm_control's files are used. To import it would look for OpenGL, which a server may lack."""
        if (package := find_spec("dm_control")) is None or package.origin is None:
            raise ImportError(
                f"{self.id} reads its model from dm-control: install phyz-env with its extra [dm-control], "
                "or run pip install --no-deps dm-control"
            )
        with mujoco_warnings():  # They are of deprecations in files that the user cannot mend.
            spec = mujoco.MjSpec.from_file(str(Path(package.origin).parent / "suite" / f"{self.domain}.xml"))
        self.edit(spec)
        return spec

    def edit(self, spec: mujoco.MjSpec) -> None:
        """Changes the model, which is the domain's file, into this task's."""


def scatter_joints(world: World) -> None:
    """Draws each limited joint from its range, and any other hinge from a full turn."""
    model = world.model
    for k in range(model.njnt):
        if model.jnt_limited[k]:
            world.joint(k).qpos[:] = world.random.uniform(*model.jnt_range[k])
        elif model.jnt_type[k] == mujoco.mjtJoint.mjJNT_HINGE:
            world.joint(k).qpos[:] = world.random.uniform(-np.pi, np.pi)
        elif model.jnt_type[k] == mujoco.mjtJoint.mjJNT_FREE:  # As in dm_control, this is not any orientation alike.
            world.joint(k).qpos[3:] = unit(world.random.random(4))


def scatter_apart(world: World) -> None:
    world.repeat(lambda: scatter_joints(world), until=lambda: world.ncon == 0, most=MOST_TRIES)


def unit(vector: Any) -> Any:
    return vector / np.linalg.norm(vector)


def sensors(world: World, *names: str) -> Any:
    return np.concatenate([world.sensor(name) for name in names])


def thrift(world: World) -> Any:
    """A factor that falls from 1 to 0.8 as the controls reach their bounds."""
    return 0.8 + 0.2 * np.mean(tolerance(world.ctrl, margin=1, sigmoid="quadratic", value_at_margin=0))


def reaching(value: Any, goal: Any, ramp: Any, top: float = np.inf) -> Any:
    """1 from `goal` to `top`. Beyond them it falls in a straight line, to 0 at a distance of `ramp`."""
    return tolerance(value, (goal, top), ramp, "linear", value_at_margin=0)
