"""Swings up a pendulum whose motor is too weak to lift it, by trying many plans from a snapshot.

All worlds hold the same state. Each tries a variant of the plan; then all go back, and take the first action of
the best one.
"""

import numpy as np

from phyz_env import PhyzVectorEnv

CANDIDATES, HORIZON, STEPS = 256, 20, 60

envs = PhyzVectorEnv("pendulum", CANDIDATES, frame_skip=10)
envs.reset(seed=0)
rng = np.random.default_rng(0)
plan = np.zeros((HORIZON, 1, 1))
angles = []

for _ in range(STEPS):
    spread = np.linspace(0, 1, CANDIDATES)[:, None] ** 2  # World 0 keeps the plan as it is.
    noise = rng.standard_normal((HORIZON, CANDIDATES, 1)) + rng.standard_normal((CANDIDATES, 1))
    plans = np.clip(plan + spread * noise, -1, 1)

    snapshot = envs.world_state.snapshot()
    costs = np.zeros(CANDIDATES)
    for actions in plans:
        angle, speed = envs.step(actions)[0].T
        costs += 1 + np.cos(angle) + 0.002 * speed**2  # The pendulum hangs down at angle 0.
    envs.world_state.restore(snapshot)

    best = plans[:, [costs.argmin()]]
    observations = envs.step(np.broadcast_to(best[0], (CANDIDATES, 1)))[0]
    angles.append(observations[0, 0])
    plan = np.concatenate([best[1:], np.zeros((1, 1, 1))])
envs.close()

for step in range(4, STEPS, 5):
    print(f"{(step + 1) * envs.dt:3.1f} s: {np.degrees(np.arccos(-np.cos(angles[step]))):5.1f} degrees from upright")
