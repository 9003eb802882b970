"""Times what each adapter and wrapper adds to a step, as a share of the bare step in the same run.

A case and the bare env take turns, a few steps each, on the same worlds. "Added" is the difference of their median
steps. "Outside the env" is the host's work between the env's own calls: it is steadier, but counts work that overlaps
with the GPU's. Libraries that are not installed are listed and left out.
"""

import argparse
import importlib
import statistics
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

import phyz_env
from phyz_env import PhyzVectorEnv, wrappers

from . import report
from .timing import Work, repeat_for, seconds_of

_TURN = 4  # steps
_LEAST_TURNS = 3
_WARM_SHARES = 4  # The warm-up, in which a GPU raises its clock, lasts as long as this many cases.
_PACKAGES = ("gymnasium", "numpy", "torch", "stable-baselines3", "rsl-rl-lib", "skrl", "torchrl")


class Case(NamedTuple):
    name: str
    mode: str
    module: str  # that it needs
    build: Callable[[PhyzVectorEnv, Any, str], Work]  # from the env, numpy actions and torch's device


def bare(envs: Any, actions: Any, device: str = "") -> Work:
    def step() -> None:
        _, _, terminated, truncated, _ = envs.step(actions)
        if (ended := terminated | truncated).any():
            envs.reset(options={"reset_mask": ended})

    return step if envs.autoreset_mode.value == "Disabled" else partial(envs.step, actions)


def wrapped(*layers: Callable[[Any], Any]) -> Callable[[Any, Any, str], Work]:
    def build(envs: Any, actions: Any, device: str) -> Work:
        for layer in layers:
            envs = layer(envs)
        return bare(envs, actions)

    return build


def frozen(envs: Any) -> Any:
    envs = wrappers.NormalizeObservation(envs)
    envs.update_running_mean = False
    return envs


def with_tensors(step: Callable[[Any], object], actions: Any, device: str) -> Work:
    """Waits for the transfers, as a policy that reads the observations must."""
    import torch

    call = partial(step, torch.tensor(actions, device=device))
    if not device.startswith("cuda"):
        return call
    stream = torch.cuda.current_stream(device)
    return lambda: (call(), stream.synchronize())


def beside_cuda(envs: Any, actions: Any, device: str) -> Work:
    """No adapter. On CUDA this is what the GPU's switch from Vulkan and back costs, which every policy there pays."""
    return with_tensors(lambda tensor: (envs.step(actions), tensor.mul_(1)), actions, device)


def to_torch(envs: Any, actions: Any, device: str) -> Work:
    return with_tensors(wrappers.ToTorch(envs, device).step, actions, device)


def sb3(envs: Any, actions: Any, device: str, **keywords: Any) -> Work:
    from phyz_env.adapters.sb3 import SB3VecEnv

    return partial(SB3VecEnv(envs, **keywords).step, actions)


def rsl_rl(envs: Any, actions: Any, device: str, **keywords: Any) -> Work:
    from phyz_env.adapters.rsl_rl import RslRlVecEnv

    return with_tensors(RslRlVecEnv(envs, device=device, **keywords).step, actions, device)


def tianshou(envs: Any, actions: Any, device: str) -> Work:
    from phyz_env.adapters.tianshou import TianshouVectorEnv

    adapter, worlds = TianshouVectorEnv(envs), np.arange(envs.num_envs)

    def step() -> None:
        _, _, terminated, truncated, _ = adapter.step(actions, worlds)
        if (ended := terminated | truncated).any():
            adapter.reset(worlds[ended])

    return step


def skrl(envs: Any, actions: Any, device: str) -> Work:
    from skrl import config
    from skrl.envs.wrappers.torch import wrap_env

    config.torch.device = device
    return with_tensors(wrap_env(envs, verbose=False).step, actions, device)


def torchrl(envs: Any, actions: Any, device: str) -> Work:
    from torchrl.envs import GymWrapper

    env = GymWrapper(envs, device="cpu")  # On CUDA it fails to make its reset mask.
    state = env.reset()

    def step(action: Any) -> None:
        nonlocal state
        state = env.step_and_maybe_reset(state.set("action", action))[1]

    return with_tensors(step, actions, "cpu")


def rllib(envs: Any, actions: Any, device: str) -> Work:
    """The wrapper that RLlib puts around every vector env."""
    from gymnasium.wrappers.vector import DictInfoToList

    return partial(DictInfoToList(envs).step, actions)


CLEANRL = (
    wrappers.RecordEpisodeStatistics,
    partial(wrappers.NormalizeObservation, clip=10),
    partial(wrappers.NormalizeReward, clip=10),
)
CASES = [
    Case("RecordEpisodeStatistics", "SameStep", "numpy", wrapped(wrappers.RecordEpisodeStatistics)),
    Case("NormalizeReward", "SameStep", "numpy", wrapped(wrappers.NormalizeReward)),
    Case("NormalizeObservation", "SameStep", "numpy", wrapped(wrappers.NormalizeObservation)),
    Case("NormalizeObservation, frozen", "SameStep", "numpy", wrapped(frozen)),
    Case("CleanRL's three wrappers", "SameStep", "numpy", wrapped(*CLEANRL)),
    Case("One torch kernel after each step", "NextStep", "torch", beside_cuda),
    Case("ToTorch", "SameStep", "torch", to_torch),
    Case("ToTorch", "NextStep", "torch", to_torch),
    Case("SB3VecEnv", "SameStep", "stable_baselines3", sb3),
    Case("SB3VecEnv, full_info", "SameStep", "stable_baselines3", partial(sb3, full_info=True)),
    Case("RslRlVecEnv", "SameStep", "phyz_env.adapters.rsl_rl", rsl_rl),
    Case("RslRlVecEnv, final_obs", "SameStep", "phyz_env.adapters.rsl_rl", partial(rsl_rl, final_obs=True)),
    Case("TianshouVectorEnv", "Disabled", "numpy", tianshou),
    Case("skrl's wrap_env", "NextStep", "skrl.envs.wrappers.torch", skrl),
    Case("TorchRL's GymWrapper", "Disabled", "torchrl.envs", torchrl),
    Case("RLlib's DictInfoToList", "NextStep", "numpy", rllib),
]


@cache
def missing(module: str) -> str | None:
    """Why a module cannot be imported. A library built for another torch can raise anything."""
    try:
        importlib.import_module(module)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


class Timed:
    """An env whose episodes end at an even rate, and a count of the seconds spent inside its calls."""

    def __init__(self, task: str, count: int, mode: str) -> None:
        self.envs = envs = phyz_env.make_vec(task, count, autoreset_mode=mode)
        self.inside = 0.0
        self.users: list[Work] = []  # In Gymnasium 1.2.2, a wrapper that is dropped closes its env.
        for name in ("step", "step_async", "step_wait", "reset"):
            setattr(envs, name, partial(self._call, getattr(envs, name)))
        envs.reset(seed=0)
        envs.action_space.seed(0)
        self.actions = envs.action_space.sample()

    def stagger(self) -> None:
        self.envs.set_attr("_elapsed_steps", np.arange(self.envs.num_envs) % (self.envs.max_episode_steps or 1))

    def measure(self, step: Work) -> tuple[float, float]:
        """The seconds of one step in all, and outside the env."""
        self.inside = 0.0
        seconds = seconds_of(step)
        return seconds, seconds - self.inside

    def _call(self, method: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        start = time.perf_counter()
        result = method(*args, **keywords)
        self.inside += time.perf_counter() - start
        return result


def compare(timed: Timed, case: Case, device: str, seconds: float) -> tuple[float, float, float]:
    """The median seconds of a bare step, of what the case adds to it in all, and of what it adds outside the env."""
    steps = bare(timed.envs, timed.actions), case.build(timed.envs, timed.actions, device)
    timed.users += steps
    timed.stagger()
    samples: tuple[list[tuple[float, float]], ...] = [], []
    turn = _TURN if 2 * _TURN * _LEAST_TURNS * timed.measure(steps[1])[0] < seconds else 1
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(samples[0]) < _LEAST_TURNS * turn:
        start = timed.envs.world_state.snapshot()  # Both take the same steps, and the wrappers miss none.
        for step, taken in zip(steps, samples, strict=True):
            timed.envs.world_state.restore(start)
            taken += [timed.measure(step) for _ in range(turn)]
    (whole, outside), (case_whole, case_outside) = (map(statistics.median, zip(*s, strict=True)) for s in samples)
    return whole, case_whole - whole, case_outside - outside


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tasks", nargs="*", default=["HalfCheetah-v5", "Ant-v5"])
    parser.add_argument("--num-envs", type=int, default=4096)
    parser.add_argument("--seconds", type=float, default=4, help="of measuring, in all")
    parser.add_argument("--device", help="torch's; by default cuda if there is one")
    parser.add_argument("--only", default="", help="the cases whose name holds this text")


def run(options: argparse.Namespace) -> int:
    chosen = [case for case in CASES if options.only.lower() in case.name.lower()]
    cases = [case for case in chosen if not missing(case.module)]
    device = options.device or "cpu"
    if not options.device and not missing("torch") and importlib.import_module("torch").cuda.is_available():
        device = "cuda"
    print(f"{report.versions(*_PACKAGES)}; torch on {device}")
    for case in chosen:
        if case not in cases:
            print(f"Not measured: {case.name} ({missing(case.module)})")
    seconds = options.seconds / len(options.tasks) / (len(cases) + _WARM_SHARES)
    failures = []
    for task in options.tasks:
        envs = {mode: Timed(task, options.num_envs, mode) for mode in ("SameStep", "NextStep", "Disabled")}
        warm = envs["SameStep"]
        print(f"\n{task}, {options.num_envs} worlds, on {warm.envs.gpu.info.name}\n")
        repeat_for(partial(warm.envs.step, warm.actions), _WARM_SHARES * seconds)
        print(report.table(["Case", "Mode", "Bare step, µs", "Added, µs", "Share", "Outside the env, µs", "Share"]))
        for case in cases:
            try:
                whole, *added = compare(envs[case.mode], case, device, seconds)
            except Exception as error:
                failures.append(f"{case.name} failed on {task}: {type(error).__name__}: {error}")
                envs[case.mode] = Timed(task, options.num_envs, case.mode)
                continue
            figures = [cell for part in added for cell in (f"{part * 1e6:.0f}", f"{part / whole:.1%}")]
            print(report.row([case.name, case.mode, f"{whole * 1e6:.0f}", *figures]), flush=True)
        for timed in envs.values():
            timed.envs.close()
    if failures:
        raise SystemExit("\n".join(failures))
    return 0
