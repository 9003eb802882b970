"""The built-in tasks, by their ids."""

from phyz_env._tasks.gymnasium.ant import Ant
from phyz_env._tasks.gymnasium.arms import Pusher, Reacher
from phyz_env._tasks.gymnasium.base import GymnasiumTask
from phyz_env._tasks.gymnasium.humanoids import Humanoid, HumanoidStandup
from phyz_env._tasks.gymnasium.pendulums import InvertedDoublePendulum, InvertedPendulum
from phyz_env._tasks.gymnasium.runners import HalfCheetah, Hopper, Swimmer, Walker2d

NAMESPACE, SUITE_NAMESPACE = "phyz", "dm_control"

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
_SUITE = {
    "acrobot": "swingup swingup_sparse",
    "ball_in_cup": "catch",
    "cartpole": "balance balance_sparse swingup swingup_sparse",
    "cheetah": "run",
    "dog": "stand walk trot run",
    "finger": "spin turn_easy turn_hard",
    "fish": "upright swim",
    "hopper": "stand hop",
    "humanoid": "stand walk run",
    "manipulator": "bring_ball",
    "pendulum": "swingup",
    "point_mass": "easy",
    "quadruped": "walk run",
    "reacher": "easy hard",
    "swimmer": "swimmer6 swimmer15",
    "walker": "stand walk run",
}
# These two kinds import the public module, so they are found by their paths.
SUITE_TASKS = {
    f"{domain}-{task}-v0": f"phyz_env.tasks.control_suite:{f'{domain}_{task}'.title().replace('_', '')}"
    for domain, tasks in _SUITE.items()
    for task in tasks.split()
}
OWN_TASKS = {"QuadrupedJoystick-v0": "phyz_env.tasks.joystick:QuadrupedJoystick"}
TASK_IDS = (*TASKS, *OWN_TASKS, *SUITE_TASKS)


def plain_id(name: str) -> str:
    """Without the namespace, which for the Control Suite may be Shimmy's."""
    name = name.removeprefix("phyz_env:").removeprefix(f"{NAMESPACE}/")
    return name.removeprefix(f"{SUITE_NAMESPACE}/") if name.endswith("-v0") else name
