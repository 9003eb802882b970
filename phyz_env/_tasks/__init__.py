"""The built-in tasks, by their ids."""

from phyz_env._tasks.gymnasium.ant import Ant
from phyz_env._tasks.gymnasium.arms import Pusher, Reacher
from phyz_env._tasks.gymnasium.base import GymnasiumTask
from phyz_env._tasks.gymnasium.humanoids import Humanoid, HumanoidStandup
from phyz_env._tasks.gymnasium.pendulums import InvertedDoublePendulum, InvertedPendulum
from phyz_env._tasks.gymnasium.runners import HalfCheetah, Hopper, Swimmer, Walker2d

NAMESPACE = "phyz"

TASKS: dict[str, type[GymnasiumTask]] = {
    task.id: task
    for task in (
        Ant,
        HalfCheetah,
        Hopper,
        Humanoid,
        HumanoidStandup,
        InvertedDoublePendulum,
        InvertedPendulum,
        Pusher,
        Reacher,
        Swimmer,
        Walker2d,
    )
}
OWN_TASKS = {"QuadrupedJoystick-v0": "phyz_env.tasks.joystick:QuadrupedJoystick"}  # These import the public module.
TASK_IDS = (*TASKS, *OWN_TASKS)


def plain_id(name: str) -> str:
    return name.removeprefix("phyz_env:").removeprefix(f"{NAMESPACE}/")
