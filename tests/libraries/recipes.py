"""Runs the recipes of docs/libraries.md, and replays episodes in Gymnasium's own MuJoCo env."""

import re
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import torch
from env.lockstep import assert_matches
from torch.optim.optimizer import register_optimizer_step_post_hook

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TASK, COUNT, LIMIT = "Hopper-v5", 4, 3  # No hopper falls within this limit.


def source(heading):
    text = (Path(__file__).parents[2] / "docs/libraries.md").read_text(encoding="utf-8")
    return re.search(rf"^## {heading}\n.*?```python\n(.*?)```", text, re.DOTALL | re.MULTILINE)[1]


def run(heading, *replacements):
    code, names = source(heading), {}
    for old, new in replacements:
        assert old in code
        code = code.replace(old, new)
    torch.manual_seed(0)
    exec(code, names)
    return SimpleNamespace(**names)


def trained(function, *args):
    """Calls the function, and checks that optimisers took several steps that changed weights and left them finite."""
    weights = {}

    def record(optimizer, *_):
        tensors = [tensor.detach().ravel() for group in optimizer.param_groups for tensor in group["params"]]
        weights.setdefault(optimizer, []).append(torch.cat(tensors))

    with register_optimizer_step_post_hook(record):
        result = function(*args)
    steps = max(weights.values(), key=len)
    assert len(steps) >= 3
    assert steps[-1].isfinite().all()
    assert not torch.equal(steps[0], steps[-1])
    return result


def as_array(values):
    return np.asarray(values.detach().cpu() if isinstance(values, torch.Tensor) else values, np.float64)


def assert_final_observations(finals, starts, actions):
    """`finals` must be where MuJoCo takes the hoppers from the observations `starts`, with (worlds, LIMIT) actions."""
    finals, starts, actions = map(as_array, (finals, starts, actions))
    assert actions.shape == (COUNT, LIMIT, 3)
    env, expected = gymnasium.make(TASK).unwrapped, []
    for start, own in zip(starts, actions, strict=True):
        env.reset()
        env.set_state(np.r_[0, start[:5]], start[5:])
        expected.append([env.step(action)[0] for action in own][-1])
    assert_matches(finals, np.array(expected))
    assert np.abs(finals - starts).max(axis=1).min() > 0.1  # The start of another episode would not pass.
