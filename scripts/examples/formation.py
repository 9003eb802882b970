"""Rewards four pucks for forming a unit square, wherever it lies, with the energy of a sheaf.

The energy's gradient makes a baseline controller, in which each puck needs only its two neighbours.
"""

from pathlib import Path

import numpy as np

from phyz_env import PhyzVectorEnv
from phyz_env.compute import Sheaf

WORLDS, STEPS = 256, 200
SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
EDGES = np.array([[0, 1], [1, 2], [2, 3], [3, 0]])

envs = PhyzVectorEnv(Path(__file__).with_name("pucks.xml"), WORLDS, actuation="joints")
envs.reset(seed=0)
envs.world_state.upload(q=np.random.default_rng(0).uniform(-3, 3, (WORLDS, 8)))

sheaf = Sheaf(4, 2, EDGES, offsets=SQUARE[EDGES[:, 0]] - SQUARE[EDGES[:, 1]], device=envs.gpu)
positions = envs.world_state.q.reshape((WORLDS, 4, 2))
forces = envs.resident.actions.reshape((WORLDS, 4, 2))

with envs.gpu.batch() as act, envs.gpu.batch() as score:
    act.scale(sheaf.gradient(positions, batch=act), -1.5, out=forces)
    resident_rewards = score.scale(sheaf.energy(positions, batch=score), -1)
    for step in range(1, STEPS + 1):
        act.execute()
        envs.step_resident()
        score.execute()
        if step == 1 or step % 40 == 0:
            rewards = resident_rewards.numpy()
            print(f"{step * envs.dt:4.2f} s: mean reward {rewards.mean():.3g}")

corners = positions.numpy()
envs.close()
print(f"The pucks of world 0, relative to its first:\n{np.round(corners[0] - corners[0, 0], 2) + 0}")
