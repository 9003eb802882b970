"""Steps many worlds of a task with random actions: python scripts/random_rollout.py [TASK]"""

import sys

import numpy as np
from tqdm import trange

import phyz_env

task = sys.argv[1] if len(sys.argv) > 1 else "Hopper-v5"
envs = phyz_env.make_vec(task, num_envs=256)  # A GPU is at its best with 4,096 or more.
envs.action_space.seed(0)
observations, info = envs.reset(seed=0)

running = np.zeros(envs.num_envs)
returns: list[float] = []
for _ in trange(1000):
    observations, rewards, terminated, truncated, info = envs.step(envs.action_space.sample())
    running += rewards
    ended = terminated | truncated  # These worlds start again by themselves.
    returns.extend(running[ended])
    running[ended] = 0
envs.close()

print(f"{task} on {envs.gpu.info}: {len(returns)} episodes, mean return {np.mean(returns):.2f}")
