"""Trains a policy with PPO, and saves it with its learning curve: python scripts/train_ppo.py TASK"""

import argparse
import itertools
import json
import math
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from matplotlib.figure import Figure
from torch import nn
from tqdm import tqdm

import phyz_env
from phyz_env.compute import default_device

# What differs from the flags' defaults. Noise costs Ant more than its reward for staying up, unless it is small.
TASK_DEFAULTS: dict[str, dict[str, Any]] = {
    "Ant-v5": {"target": 5000, "std": 0.35, "final_std": 0.1, "eval_every": 40},
    "HalfCheetah-v5": {"target": 5000, "std": 0.7, "final_std": 0.2, "max_pitch": 1.0},
    "Humanoid-v5": {"target": 6000, "std": 0.6, "final_std": 0.25, "eval_every": 50, "seconds": 300},
    "InvertedPendulum-v5": {"target": 1000, "std": 0.2, "final_std": 0.1, "eval_every": 5, "stop_at_target": True},
    "QuadrupedJoystick-v0": {"gamma": 0.97, "steps": 24, "std_half_life": 120, "eval_every": 100, "seconds": 60},
}
SOFTWARE_DEFAULTS = {"num_envs": 256, "hidden": [64, 64], "eval_episodes": 16}
OBSERVATION_CLIP = 5.0
LONGEST_TRIAL = 1000  # steps, for a task with no time limit
FALL_PENALTY = 50.0  # More than the control cost that an early end would save.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="docs/training.md lists each task's defaults.")

    def flag(name: str, default: float, text: str, most: float = math.inf) -> None:
        def positive(word: str) -> Any:
            if not 0 < (value := type(default)(word)) <= most:
                raise argparse.ArgumentTypeError(f"must be in (0, {most}], got {word}")
            return value

        parser.add_argument(name, type=positive, default=default, help=text)

    parser.add_argument("task", help="such as HalfCheetah-v5, or your own as module:Class or file.py:Class")
    parser.add_argument("--out", type=Path, default=Path("runs"), help="the folder for TASK.npz, .json and .png")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--target", type=float, help="a mean return; the time to reach it is recorded")
    parser.add_argument("--stop-at-target", action=argparse.BooleanOptionalAction, default=False)
    parser.add_argument("--hidden", type=int, nargs="+", default=[256, 128, 128], help="widths of actor and critic")
    parser.add_argument("--actor-key", default="actor", help="the entry of a Dict observation that the actor reads")
    parser.add_argument("--critic-key", default="critic", help="the one that the critic reads")
    flag("--seconds", 120.0, "stop by this time, which includes compiling and evaluating")
    flag("--updates", 10**9, "stop after so many updates")
    flag("--num-envs", 4096, "worlds")
    flag("--steps", 32, "of each world for one update")
    flag("--epochs", 5, "passes over each rollout")
    flag("--minibatches", 4, "in each pass")
    flag("--lr", 1e-3, "the critic's learning rate, and the actor's first")
    flag("--kl", 0.03, "the actor's learning rate adapts so that an update moves the policy this far")
    flag("--clip", 0.3, "of the probability ratio")
    flag("--gamma", 0.99, "the discount", most=1)
    flag("--gae-lambda", 0.95, "of the advantage estimate", most=1)
    flag("--std", 0.5, "of the action noise at first, where the bounds are at ±1")
    flag("--final-std", 0.15, "what the noise decays to")
    flag("--std-half-life", 200.0, "of that decay, in updates")
    flag("--max-pitch", math.inf, "in training only, a planar runner has fallen past this angle")
    flag("--eval-every", 25, "updates between evaluations, which add no noise")
    flag("--eval-episodes", 128, "in each evaluation")
    given = parser.parse_args()
    if ":" not in given.task and f"phyz/{given.task}" not in gymnasium.registry:
        parser.error(f"there is no task {given.task!r}; `phyz-env list` names them")
    if given.seed < 0 or min(given.hidden) < 1:
        parser.error("--seed must be at least 0, and --hidden at least 1")
    parser.set_defaults(**TASK_DEFAULTS.get(given.task, {}))
    if default_device().info.is_software:
        parser.set_defaults(**SOFTWARE_DEFAULTS)
    return parser.parse_args()


def file_name(args: argparse.Namespace) -> str:
    return str(args.task).rpartition(":")[2].removeprefix("phyz/")


def entry(observations: Any, key: str) -> Any:
    """One entry of a Dict observation or of its space. A Box is given whole, to both the actor and the critic."""
    if not isinstance(observations, dict | gymnasium.spaces.Dict):
        return observations
    if key not in observations.keys():  # noqa: SIM118
        raise SystemExit(f"--actor-key and --critic-key must be among {list(observations.keys())}, got {key!r}")
    return observations[key]


class Moments:
    """The mean and deviation of all batches so far, which must be of one size."""

    def __init__(self, shape: tuple[int, ...], device: str) -> None:
        self.mean, self.variance, self.count = torch.zeros(shape, device=device), torch.ones(shape, device=device), 0

    def add(self, batch: torch.Tensor) -> None:
        self.count += 1
        variance, mean = torch.var_mean(batch, (0, 1), correction=0)
        share, shift = 1 / self.count, mean - self.mean
        self.mean = self.mean + share * shift
        self.variance = (1 - share) * (self.variance + share * shift**2) + share * variance

    @property
    def std(self) -> torch.Tensor:
        return (self.variance + 1e-4).sqrt()

    def normalised(self, batch: torch.Tensor) -> torch.Tensor:
        return ((batch - self.mean) / self.std).clamp_(-OBSERVATION_CLIP, OBSERVATION_CLIP)


def network(*sizes: int, last_gain: float) -> nn.Sequential:
    layers = [nn.Linear(before, after) for before, after in itertools.pairwise(sizes)]
    for layer in layers:
        nn.init.orthogonal_(layer.weight, last_gain if layer is layers[-1] else math.sqrt(2))
        nn.init.zeros_(layer.bias)
    return nn.Sequential(*[module for layer in layers for module in (layer, nn.SiLU())][:-1])


def advantages(
    rewards: torch.Tensor, values: torch.Tensor, terminated: torch.Tensor, ended: torch.Tensor, gamma: float, lam: float
) -> torch.Tensor:
    """Generalised advantage estimates for T steps, from T + 1 values.

    With next-step autoreset, an episode's last step leads to its final observation. So a time limit bootstraps from
    the value of that, as any other step does.
    """
    result = rewards + gamma * values[1:] * ~terminated - values[:-1]
    carried = gamma * lam * ~ended
    for t in reversed(range(len(result) - 1)):
        result[t].addcmul_(carried[t], result[t + 1])
    return result


class Learner:
    """An actor, whose outputs have the action bounds at ±1, and a critic of normalised returns."""

    def __init__(self, envs: Any, args: argparse.Namespace) -> None:
        self.args, self.device = args, "cuda" if torch.cuda.is_available() else "cpu"
        self.task, space = envs.spec.id.removeprefix("phyz/"), envs.single_observation_space
        self.is_dict = isinstance(space, gymnasium.spaces.Dict)
        self.keys = (args.actor_key, args.critic_key) if self.is_dict else (args.actor_key,)
        self.low, self.high = envs.single_action_space.low, envs.single_action_space.high
        bounded = np.isfinite(self.high - self.low) & (self.high > self.low)
        low, high = np.where(bounded, self.low, -1), np.where(bounded, self.high, 1)
        self.centre, self.bound = (high + low) / 2, (high - low) / 2
        self.bounded = self.tensor(bounded)
        sizes = [entry(space, key).shape[0] for key in self.keys]
        self.actor = network(sizes[0], *args.hidden, len(self.bound), last_gain=0.01).to(self.device)
        self.critic = network(sizes[-1], *args.hidden, 1, last_gain=0.1).to(self.device)
        groups = [{"params": net.parameters()} for net in (self.actor, self.critic)]
        self.optimiser = torch.optim.Adam(groups, args.lr, fused=True)
        self.observations = [Moments((size,), self.device) for size in sizes]  # the actor's, and last the critic's
        self.returns = Moments((), self.device)

    def policy(self) -> phyz_env.Policy:
        *hidden, weight, bias = (parameter.detach().cpu().numpy() for parameter in self.actor.parameters())
        return phyz_env.Policy(
            [*hidden[::2], weight * self.bound[:, None]],
            [*hidden[1::2], bias * self.bound + self.centre],
            "swish",
            task=self.task,
            observation_key=self.keys[0] if self.is_dict else None,
            observation_mean=self.observations[0].mean,
            observation_std=self.observations[0].std,
            observation_clip=OBSERVATION_CLIP,
            action_low=self.low,
            action_high=self.high,
        )

    def tensor(self, array: Any) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)

    def update(self, batch: phyz_env.Rollout, std: float) -> dict[str, float]:
        args, tensor = self.args, self.tensor
        seen = []
        for key, moments in zip(self.keys, self.observations, strict=True):
            raw = torch.cat([tensor(entry(batch.observations, key)), tensor(entry(batch.last_observations, key))[None]])
            seen.append(moments.normalised(raw))
            moments.add(raw)
        rewards, terminated, ignored = tensor(batch.rewards), tensor(batch.terminated), tensor(batch.ignored)
        if args.max_pitch < math.inf:  # HalfCheetah never terminates, and would learn to slide on its back.
            fallen = raw[..., 1].abs() > args.max_pitch
            rewards, terminated, ignored = (
                rewards - FALL_PENALTY * fallen[1:],
                terminated | fallen[1:],
                ignored | fallen[:-1],
            )

        with torch.no_grad():
            values = self.critic(seen[-1])[..., 0] * self.returns.std + self.returns.mean
            ended = terminated | tensor(batch.truncated)
            gains = advantages(rewards, values, terminated, ended, args.gamma, args.gae_lambda)
            self.returns.add(returns := gains + values[:-1])
            targets = ((returns - self.returns.mean) / self.returns.std).flatten()
            kept = (~ignored).flatten().nonzero()[:, 0]
            gains = gains.flatten()
            gains = (gains - gains[kept].mean()) / (gains[kept].std(correction=0) + 1e-8)
            inputs, known = seen[0][:-1].flatten(0, 1), seen[-1][:-1].flatten(0, 1)
            actions = (tensor(batch.actions).flatten(0, 1) - tensor(self.centre)) / tensor(self.bound)
            old_means = self.actor(inputs)
            old_squares = (actions - old_means).square().sum(1)

        for _ in range(args.epochs):  # Nothing in here waits for the GPU.
            for rows in kept[torch.randperm(len(kept), device=self.device)].chunk(args.minibatches):
                x, gain = inputs[rows], gains[rows]
                means = self.actor(x)
                ratio = (
                    ((old_squares[rows] - (actions[rows] - means).square().sum(1)) / (2 * std**2)).clamp(max=5).exp()
                )
                objective = torch.minimum(ratio * gain, ratio.clamp(1 - args.clip, 1 + args.clip) * gain).mean()
                # Clipped actions have no gradient.
                excess = nn.functional.softshrink(means * self.bounded, 1.1).square().mean()
                value_loss = nn.functional.mse_loss(
                    self.critic(known[rows] if self.is_dict else x)[:, 0], targets[rows]
                )
                self.optimiser.zero_grad()
                (value_loss - objective + 0.1 * excess).backward()
                nn.utils.clip_grad_norm_(self.actor.parameters(), 1.0)
                self.optimiser.step()

        with torch.no_grad():
            kl = (self.actor(inputs) - old_means)[kept].square().sum(1).mean().item() / (2 * std**2)
        group = self.optimiser.param_groups[0]
        group["lr"] = float(np.clip(group["lr"] * np.clip(args.kl / (kl + 1e-9), 0.5, 1.5) ** 0.5, 1e-5, 3 * args.lr))
        return {"kl": kl, "lr": group["lr"], "value_loss": value_loss.item(), "reward": float(batch.rewards.mean())}


def evaluate(envs: Any, policy: phyz_env.Policy, seed: int) -> dict[str, float]:
    """Plays one episode in each world, and gives the statistics of the returns and lengths."""
    envs.reset(seed=seed)
    returns, lengths, running = np.zeros(envs.num_envs), np.zeros(envs.num_envs), np.ones(envs.num_envs, bool)
    while running.any():
        batch = envs.rollout(policy, 50)
        for rewards, ended in zip(batch.rewards, batch.terminated | batch.truncated, strict=True):
            returns += rewards * running
            lengths += running
            running &= ~ended
    return {"return": float(returns.mean()), "return_std": float(returns.std()), "length": float(lengths.mean())}


def train(args: argparse.Namespace, start: float, record: dict[str, Any]) -> None:
    """Adds each evaluation to `record`, and saves the policy whenever it is the best so far."""
    envs = phyz_env.make_vec(args.task, args.num_envs, clip_actions=True)
    limit = envs.max_episode_steps or LONGEST_TRIAL
    trials = phyz_env.make_vec(
        args.task, args.eval_episodes, clip_actions=True, layout=envs.layout, max_episode_steps=limit
    )
    envs.reset(seed=args.seed << 32)
    torch.manual_seed(args.seed)
    torch.set_num_threads(max(1, torch.get_num_threads() // 2))  # Its threads spin, which is ruinous on busy cores.
    torch.set_float32_matmul_precision("high" if torch.cuda.is_available() else "highest")
    learner = Learner(envs, args)
    first = envs.rollout(learner.policy(), args.steps, action_std=args.std * learner.bound, seed=args.seed)
    for key, moments in zip(learner.keys, learner.observations, strict=True):
        moments.add(learner.tensor(entry(first.observations, key)))
    record |= {"adapter": str(envs.gpu.info), "torch_device": learner.device}

    # Spread the time limits, so that every rollout sees all parts of an episode.
    envs.set_attr("_elapsed_steps", np.arange(args.num_envs) * (envs.max_episode_steps or 1) // args.num_envs)
    best, longest_trial = -math.inf, 0.0
    with tqdm(total=args.seconds, desc=args.task, bar_format="{l_bar}{bar}| {n:.0f} s{postfix}", mininterval=1) as bar:
        for update in range(1, args.updates + 1):
            began = time.monotonic()
            std = args.final_std + (args.std - args.final_std) * 0.5 ** (update / args.std_half_life)
            batch = envs.rollout(learner.policy(), args.steps, action_std=std * learner.bound)
            losses = learner.update(batch, std)
            if args.max_pitch < math.inf and (fallen := abs(batch.last_observations[:, 1]) > args.max_pitch).any():
                envs.reset(options={"reset_mask": fallen})

            now = time.monotonic()
            last = update == args.updates or now - start + 2 * (now - began + longest_trial) + 1 > args.seconds
            if last or update % args.eval_every == 0:
                policy = learner.policy()
                result = evaluate(trials, policy, (args.seed << 32) + (1 << 31))
                longest_trial, seconds = max(longest_trial, time.monotonic() - now), time.monotonic() - start
                steps = (update + 1) * args.steps * args.num_envs
                record["curve"].append({"seconds": seconds, "update": update, "steps": steps, **result, **losses})
                if result["return"] >= best:
                    best = record["best_return"] = result["return"]
                    policy.save(args.out / f"{file_name(args)}.npz")
                if args.target is not None and best >= args.target and record["seconds_to_target"] is None:
                    record["seconds_to_target"], last = seconds, last or args.stop_at_target
                bar.set_postfix_str(f"{steps:,} steps, return {result['return']:.0f}, best {best:.0f}", refresh=False)
            bar.update(min(time.monotonic() - start, args.seconds) - bar.n)
            if last:
                return


def plot(record: dict[str, Any], path: Path) -> None:
    seconds, mean, std = (
        np.array([row[key] for row in record["curve"]]) for key in ("seconds", "return", "return_std")
    )
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(seconds, mean, marker=".")
    axes.fill_between(seconds, mean - std, mean + std, alpha=0.2)
    if record["settings"]["target"] is not None:
        axes.axhline(record["settings"]["target"], color="grey", linestyle="--")
    axes.set(xlabel="seconds", ylabel="return, mean ± deviation", xlim=(0, None))
    axes.set_title(f"{record['settings']['task']} on {record['adapter']}", fontsize="medium")
    figure.savefig(path, dpi=120)


def main() -> None:
    start, args = time.monotonic(), parse_arguments()
    args.out.mkdir(parents=True, exist_ok=True)
    settings = {name: None if value == math.inf else value for name, value in vars(args).items() if name != "out"}
    record: dict[str, Any] = {"settings": settings, "seconds_to_target": None, "curve": []}
    try:
        train(args, start, record)
    finally:  # Ctrl-C keeps the curve so far.
        if record["curve"]:
            (args.out / f"{file_name(args)}.json").write_text(json.dumps(record, indent=1) + "\n")
            plot(record, args.out / f"{file_name(args)}.png")
    print(f"Saved {args.out / file_name(args)}.npz, with the mean return {record['best_return']:.1f}.")
    if args.target is not None:
        reached = record["seconds_to_target"]
        print(f"The target {args.target:g} was {'not reached' if reached is None else f'reached in {reached:.1f} s'}.")


if __name__ == "__main__":
    main()
