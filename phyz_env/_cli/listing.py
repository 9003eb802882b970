"""Lists the tasks, and the built-in models and policies."""

import argparse
import textwrap
from pathlib import Path

from phyz_env._assets import MODELS
from phyz_env._env.policy import policy_names
from phyz_env._load.load import compile_model, find_model, model_names
from phyz_env._tasks import OWN_TASKS, SUITE_NAMESPACE, SUITE_TASKS, TASKS
from phyz_env._tasks.resolve import find_task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """`list` takes no arguments."""


def run(args: argparse.Namespace) -> int:
    width = max(map(len, [*TASKS, *OWN_TASKS, *model_names()]))

    def row(name: str, path: Path, frame_skip: int, time_limit: int | None) -> None:
        model = compile_model(path)
        sizes = f"{model.nq:3} {model.nv:3} {model.nu:8}"
        print(f"{name:{width}} {sizes} {model.opt.timestep * frame_skip:6g} {time_limit or 'none':>11}")

    columns = " nq  nv  actions     dt  time limit"
    print(f"{'Task':{width}} {columns}")
    for name in (*TASKS, *OWN_TASKS):
        task = find_task(name)
        row(name, find_model(task.xml_file, gymnasium_first=True), task.frame_skip, task.max_episode_steps)
    print(f"\n{'Model':{width}} {columns}")
    for name in model_names():
        row(name, MODELS / f"{name}.xml", 1, None)
    print(f"\nControl Suite, as {SUITE_NAMESPACE}/NAME, with the extra [dm-control]:")
    print(textwrap.fill(" ".join(SUITE_TASKS), width + len(columns) + 1, break_on_hyphens=False))
    if names := policy_names():
        print(f"\nPolicies, for rollout --policy: {', '.join(names)}")
    return 0
