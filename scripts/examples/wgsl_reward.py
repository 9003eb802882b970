"""Scores a policy by a reward written in WGSL. Only the returns leave the GPU.

Each cart-pole has a goal of its own on the rail, and the same policy, which only balances.
"""

import numpy as np

from phyz_env import PhyzVectorEnv
from phyz_env.compute import MLP

REWARD = """
@group(0) @binding(0) var<storage, read> q: array<vec2f>;  // the cart's position and the pole's angle
@group(0) @binding(1) var<storage, read> goals: array<f32>;
@group(0) @binding(2) var<storage, read_write> returns: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let world = id.x;
    if world < arrayLength(&returns) {
        let miss = q[world].x - goals[world];
        returns[world] += cos(q[world].y) * exp(-4.0 * miss * miss);
    }
}
"""
WORLDS, STEPS = 256, 100

envs = PhyzVectorEnv(num_envs=WORLDS, task="InvertedPendulum-v5")
envs.reset(seed=0)
gpu, resident = envs.gpu, envs.resident
policy = MLP([[[0.5, 6.0, 0.7, 0.9]]], [None], device=gpu)
reward = gpu.kernel(REWARD, label="reward")
goals = np.linspace(-1, 1, WORLDS)
resident_goals, totals = gpu.tensor(goals), gpu.zeros(WORLDS)

with gpu.batch() as act:
    policy(resident.observations, out=resident.actions, batch=act)
    with gpu.track() as receipt:
        for _ in range(STEPS):
            act.execute()
            envs.step_resident()
            reward(envs.world_state.q, resident_goals, totals)
receipt.assert_resident()

returns = totals.numpy()
envs.close()
print(f"{receipt.dispatches} dispatches, {receipt.uploaded} bytes up, {receipt.downloaded} bytes down")
for world in range(0, WORLDS, WORLDS // 8):
    print(f"goal {goals[world]:5.2f}: return {returns[world]:5.1f}")
