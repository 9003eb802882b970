"""A task with tables, traced indices, whole numbers, the persistent memory and `truncated`."""

from typing import ClassVar

import numpy as np

from phyz_env.tasks import Task

CLIPS = np.random.default_rng(0).normal(size=(3, 7000, 4))


class Tracking(Task):
    xml_file, max_episode_steps = "pendulum", 9
    tables: ClassVar = {"clips": CLIPS, "times": np.linspace(0, 1, 7000) ** 2, "gain": 2.0, "odds": [1, 0, 3]}
    memory: ClassVar = {"clip": (), "frame": (), "visits": (3, 2), "drawn": 9}
    persistent: ClassVar = {"level": (), "ends": 2}

    def reset(self, world):
        memory, random = world.memory, world.random
        memory["clip"], memory["frame"] = random.choice(3, p=world.tables["odds"]), random.integers(6990, 7000)
        world.qpos = 0.1 * world.tables["clips"][memory["clip"]][memory["frame"]][0]
        world.persistent["level"] += 1 + world.index
        traced = random.integers(-2, [1, 5 + world.index], endpoint=True)
        rows = random.choice(world.tables["clips"][0], 1)[0, :2], random.choice([0.5, 1.5, 2.5], 2)
        memory["drawn"] = np.hstack([traced, *rows, random.exponential(2.0, 2), random.integers(2**24) % 100])

    def reward(self, world):
        target = world.tables["clips"][world.memory["clip"], world.memory["frame"] + world.steps, 1]
        return {"near": -((world.qpos - target) ** 2) * world.tables["gain"]}

    def terminated(self, world):
        return (world.index == 1) & (world.steps == 2)

    def truncated(self, world):
        return world.steps >= world.persistent["level"] % 5 + 2

    def update(self, world):
        world.memory["visits"][world.steps - 3, world.index] += 1
        world.memory["visits"][[0, world.index]] *= 2
        world.persistent["ends"] += [self.terminated(world), self.truncated(world)]

    def observe(self, world):
        clips, memory = world.tables["clips"], world.memory
        ahead = clips[memory["clip"], memory["frame"] + np.arange(0, 12, 4), 2:]
        before = clips[-1, -world.steps * 2000], clips[..., world.index - 2, 0], clips[np.array([0.0, 9.0]), 5]
        between = np.interp(0.25 * world.index - 0.2, world.tables["times"], world.tables["times"])
        return [ahead, before, between, *memory.values(), *world.persistent.values(), len(clips[0]), world.index]
