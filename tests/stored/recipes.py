"""The objects in the stored pickles, built through the public API of whichever release is imported.

`python -m stored.recipes FILE` writes a release's pickles. So that they hold no machine's paths, run it from the root
folder with HOME set to this folder.
"""

import lzma
import pickle
import sys
from pathlib import Path
from typing import ClassVar

import gymnasium
import mujoco
import numpy as np

import phyz_env
from phyz_env import PhyzEnv, PhyzVectorEnv, wrappers
from phyz_env.compute import list_adapters

XML = """<mujoco><worldbody><body pos="0 0 1"><joint name="hinge" axis="0 1 0"/><geom size=".1" pos=".3 0 0"/></body>
</worldbody><actuator><motor joint="hinge" ctrlrange="-1 1"/></actuator></mujoco>"""
URDF = Path(__file__).with_name("robot.urdf").read_text()
ROBOT = {"floating_base": True, "ground": True, "actuation": "motors"}
HAS_TASKS = hasattr(PhyzVectorEnv, "save_checkpoint")  # Release 0.1.0 has neither, and it pickles no state.


def pendulums(**keywords):
    return phyz_env.make_vec("InvertedPendulum-v5", 2, max_episode_steps=3, **keywords)


def normalised(envs):
    return wrappers.NormalizeReward(wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(envs), clip=5))


ENVS = {
    "built-in task": lambda: pendulums(autoreset_mode="SameStep"),
    "built-in model": lambda: PhyzVectorEnv("pendulum", 2),
    "MjModel": lambda: PhyzVectorEnv(mujoco.MjModel.from_xml_string(XML), 2),
    "MjSpec": lambda: PhyzVectorEnv(mujoco.MjSpec.from_string(XML), 2, ground=True),
    "XML text": lambda: PhyzVectorEnv(XML, 2),
    "URDF file": lambda: PhyzVectorEnv("~/robot.urdf", 2, **ROBOT),
    "URDF text": lambda: PhyzVectorEnv(URDF, 2, **ROBOT),
    "servos": lambda: PhyzVectorEnv(URDF, 2, actuation="servos", servo_gains=(3.0, 0.1)),
    "model in a spec": lambda: pendulums(xml_file=mujoco.MjSpec.from_file(str(_pendulum_file()))),
    "single": lambda: PhyzEnv(mujoco.MjSpec.from_string(XML)),
    "gymnasium.make": lambda: gymnasium.make("phyz/InvertedPendulum-v5"),
    "wrappers": lambda: normalised(pendulums()),
    "ToTorch": lambda: wrappers.ToTorch(normalised(pendulums(autoreset_mode="SameStep"))),
}

if HAS_TASKS:
    from phyz_env.tasks import Task

    class Swing(Task):
        xml_file = XML
        memory: ClassVar = {"goal": ()}
        weight: float = 1.0

        def reset(self, world):
            world.memory["goal"] = world.random.uniform(-1, 1)

        def reward(self, world):
            return self.weight * (world.qpos[0] - world.memory["goal"])

        def observe(self, world):
            return {"actor": world.qpos, "critic": [world.qvel, world.memory["goal"]]}

    ENVS |= {
        "task class": lambda: phyz_env.make_vec(Swing, 2, weight=2.0),
        "task instance": lambda: normalised(phyz_env.make_vec(Swing(weight=3.0), 2)),
        "vary": lambda: pendulums(vary={"body_mass": {"scale": (0.5, 2.0)}}),
    }


def _pendulum_file():
    return Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets" / "inverted_pendulum.xml"


def steps(env, count):
    """The observations, rewards and flags of some steps, as arrays with an axis of worlds."""
    results = [env.step(np.full(env.action_space.shape, 0.25, np.float32))[:4] for _ in range(count)]
    arrays = np.asarray if hasattr(env, "num_envs") else lambda x: np.asarray(x)[None]
    return tuple(tuple(x if isinstance(x, dict) else arrays(x) for x in result) for result in results)


def started(name):
    env = ENVS[name]()
    env.reset(seed=0)
    steps(env, 3)
    return env


def values():
    policy = phyz_env.Policy([[[1, 2, 3, 4]]], [[0.5]], task="InvertedPendulum-v5", observation_clip=2)
    rollout = started("built-in task").rollout(policy, 4, action_std=0.1, seed=0)
    return {"Policy": policy, "Rollout": rollout, "Receipt": rollout.receipt, "AdapterInfo": list_adapters()[0]}


def write(path):
    """For each env, its pickle and what it did next. A pickle without state starts again from the seed."""
    stored = {"values": pickle.dumps(values()), "envs": {}}
    for name in ENVS:
        data = pickle.dumps(env := started(name))
        if not HAS_TASKS:
            env.reset(seed=0)
        stored["envs"][name] = data, steps(env, 3)
    Path(path).write_bytes(lzma.compress(pickle.dumps(stored)))


if __name__ == "__main__":
    from stored import recipes  # Pickles must name the task by its module, and not as `__main__.Swing`.

    recipes.write(sys.argv[1])
