"""Steps an env and MuJoCo from the same states, twice in a row, and tabulates the differences."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env._env.policy import Policy, built_in, policy_names
from phyz_env._env.vector import PhyzVectorEnv, core_of
from phyz_env._load.load import GivenModel, compile_model
from phyz_env._load.messages import mujoco_warnings
from phyz_env._verify.posed import searched_pairs
from phyz_env._verify.reference import Array, BareReference, Reference, TaskReference
from phyz_env._verify.states import Case, Sampler, draw_actions

MEDIAN_BOUND = 1e-5
TAIL_BOUND = 1e-3  # on the 99th percentile
# MuJoCo finds convex contacts by iteration. Where the model's own tolerance moves its step by more than TAIL_BOUND,
# the bound is a multiple of that shift.
SHIFT_FACTOR = 3
STATES = 2000
STATES_PER_KIND = 300

# Gymnasium's envs do not take these.
_OUR_KEYWORDS = "dtype clip_actions max_contacts layout actuation servo_gains floating_base ground self_collision"

Results = dict[str, Array]  # one row for each world


@dataclass(frozen=True)
class Row:
    """The errors in one quantity over some states. Only those of q and v have a bound on their median."""

    name: str
    states: int
    median: float
    tail: float
    passed: bool
    shift: float = 0.0  # the 99th percentile of MuJoCo against itself, if that sets the bound

    @staticmethod
    def of(name: str, errors: Array, median_bound: float = np.inf) -> "Row":
        median, tail = np.percentile(errors, [50, 99]).tolist()
        return Row(name, len(errors), median, tail, median <= median_bound and tail <= TAIL_BOUND)

    def given_shift(self, shift: float) -> "Row":
        if self.passed or not shift > TAIL_BOUND:
            return self
        return replace(self, shift=shift, passed=self.median <= MEDIAN_BOUND and self.tail <= SHIFT_FACTOR * shift)


@dataclass(frozen=True)
class Report:
    adapter: str
    rows: list[Row]
    kinds: dict[str, int]  # each kind of contact and limit that the model declares, and the states in which it pushed
    mujoco_warnings: list[str]  # such as of a model that is unstable in MuJoCo too
    unconverged: Row | None = None  # MuJoCo at the model's own `ccd_tolerance`, in the row where that matters most

    @property
    def unreached(self) -> list[str]:
        return [kind for kind, count in self.kinds.items() if not count]

    @property
    def passed(self) -> bool:
        return all(row.passed for row in self.rows)

    def __str__(self) -> str:
        width = max(len(row.name) for row in self.rows)
        lines = [f"{'':{width}}  states   median  99th pct"]
        lines += [
            f"{r.name:{width}}  {r.states:6}  {r.median:7.1e}  {r.tail:8.1e}{'  OUT OF BOUNDS' * (not r.passed)}"
            + f"  (ccd_tolerance moves MuJoCo by {r.shift:.1e})" * (r.shift > 0)
            for r in self.rows
        ]
        lines += [f"No pose reached a {kind}." for kind in self.unreached]
        if row := self.unconverged:
            lines.append(
                f"MuJoCo's convex search ran to convergence. At the model's ccd_tolerance, MuJoCo lies "
                f"{row.median:.1e} (median) and {row.tail:.1e} (99th pct) from that, in the row '{row.name.strip()}'."
            )
        if self.mujoco_warnings:
            lines.append(f"MuJoCo itself warned {len(self.mujoco_warnings)} times, first: {self.mujoco_warnings[0]}")
        return "\n".join(lines)


def verify(
    xml_file: GivenModel | None,
    task: str | None,
    *,
    states: int = STATES,
    per_kind: int = STATES_PER_KIND,
    seed: int = 0,
    gpu: int | str | None = None,
    **keywords: Any,
) -> Report:
    """`keywords` go to both envs. Ours is built twice, first to check them and then with a world for each state."""

    def build(count: int) -> PhyzVectorEnv:
        return PhyzVectorEnv(xml_file, count, task=task, gpu=gpu, max_episode_steps=-1, **keywords)

    probe = build(1)
    probe.close()
    source, edits = core_of(probe).config.source, core_of(probe).config.edits
    reference: Reference
    if task is None:
        joints = keywords.get("actuation") == "joints"
        reference = BareReference(source, probe.frame_skip, edits, joint_actuation=joints)
    elif keywords.get("actuation") == "joints":
        raise ValueError("Gymnasium's envs have no actuation='joints' to compare with; verify the model without a task")
    else:
        shared = {name: value for name, value in keywords.items() if name not in _OUR_KEYWORDS.split()}
        reference = TaskReference(core_of(probe).config.task.id, shared | {"xml_file": compile_model(source, edits)})
    rng = np.random.default_rng(seed)
    sampler = Sampler(reference, probe.single_action_space, rng)
    with mujoco_warnings() as messages:
        cases = sampler.draw(states, per_kind)
        policy = _built_in_policy(probe)
        gait = [] if policy is None else sampler.gait(policy, per_kind)
        cases += gait
        actions = draw_actions(sampler.usual_actions, rng, 2, len(cases))
        theirs = step_reference(reference, cases, actions)
    envs = build(len(cases))
    try:
        ours = step_ours(envs, cases, actions)
    finally:
        envs.close()
    kinds = {kind: np.array([kind in case.kinds for case in cases]) for kind in sampler.kinds}
    groups = kinds | {"trained policy": np.arange(len(cases)) >= len(cases) - len(gait)}
    rows = list(_rows(ours, theirs, groups, core_of(envs).buffers.program.blocks if task else {}))
    unconverged = None
    if isinstance(reference, BareReference) and searched_pairs(reference.model):
        reference.restore_search()
        with mujoco_warnings():
            shifts = list(_rows(step_reference(reference, cases, actions), theirs, groups, {}))
        rows = [row.given_shift(shift.tail) for row, shift in zip(rows, shifts, strict=True)]
        unconverged = max(shifts, key=lambda shift: shift.tail)
    counts = {kind: int(chosen.sum()) for kind, chosen in kinds.items()}
    return Report(str(envs.gpu.info), rows, counts, messages, unconverged)


def _built_in_policy(envs: PhyzVectorEnv) -> Policy | None:
    """That of the env's task, if there is one and the keywords have left its sizes as they were."""
    if core_of(envs).config.task.id not in policy_names():
        return None
    policy = Policy.load(built_in(core_of(envs).config.task.id))
    fits = (policy.sizes[:1], policy.sizes[-1:]) == (
        envs.single_observation_space.shape,
        envs.single_action_space.shape,
    )
    return policy if fits else None


def step_ours(envs: PhyzVectorEnv, cases: list[Case], actions: NDArray[np.float32]) -> list[Results]:
    envs.reset(seed=0)
    envs.world_state.upload(q=[case.q for case in cases], v=[case.v for case in cases])
    if core_of(envs).config.model.na:
        core_of(envs).buffers.write("act", np.array([case.act for case in cases], np.float32).view(np.uint32))
    steps = []
    for batch in actions:
        observation, reward, terminated, _, info = envs.step(batch)
        q, v = envs.world_state.download()
        steps.append(_results(q, v, observation, reward, terminated, info))
        core_of(envs).buffers.write("ended", np.zeros(len(cases), np.uint32))  # Finished worlds go on, as MuJoCo's do.
    return steps


def step_reference(reference: Reference, cases: list[Case], actions: NDArray[np.float32]) -> list[Results]:
    steps: list[list[Results]] = [[] for _ in actions]
    for world, case in enumerate(cases):
        reference.set_state(case.q, case.v, case.act)
        for rows, action in zip(steps, actions[:, world], strict=True):
            result = reference.step(action)
            rows.append(_results(reference.data.qpos, reference.data.qvel, *result))
    return [{name: np.array([row[name] for row in rows]) for name in rows[0]} for rows in steps]


def state_errors(ours: Results, theirs: Results) -> Array:
    q, v = abs(ours["q"] - theirs["q"]), abs(ours["v"] - theirs["v"]) / (1 + abs(theirs["v"]))
    return np.asarray(np.hstack([q, v]).max(axis=1))


def _results(q: Any, v: Any, observation: Any, reward: Any, terminated: Any, info: dict[str, Any]) -> Results:
    named = {"q": q, "v": v, "observation": observation, "reward": reward, "terminated": terminated}
    named |= {f"info {name}": value for name, value in info.items() if not name.startswith("_")}
    return {name: np.array(value, np.float64) for name, value in named.items()}


def _block_errors(ours: Array, theirs: Array) -> Array:
    ours, theirs = (x.reshape(len(x), -1) for x in (ours, theirs))
    return np.asarray(abs(ours - theirs).max(axis=1, initial=0) / (1 + abs(theirs).max(axis=1, initial=0)))


def _rows(
    ours: list[Results], theirs: list[Results], kinds: dict[str, NDArray[np.bool_]], blocks: dict[str, int]
) -> Iterator[Row]:
    errors = state_errors(ours[0], theirs[0])
    yield Row.of("q and v", errors, MEDIAN_BOUND)
    for kind, chosen in kinds.items():
        if chosen.any():
            yield Row.of(f"  with a {kind}", errors[chosen], MEDIAN_BOUND)
    yield Row.of("q and v, second step", state_errors(ours[1], theirs[1]), MEDIAN_BOUND)
    if not blocks:
        return

    def both_steps(steps: list[Results], name: str) -> Array:
        return np.concatenate([step[name] for step in steps])

    ends = np.cumsum(list(blocks.values()))
    parts = (np.hsplit(both_steps(steps, "observation"), ends[:-1]) for steps in (ours, theirs))
    for name, a, b in zip(blocks, *parts, strict=True):
        if b.size:
            yield Row.of(f"observation {name}", _block_errors(a, b))
    for name in theirs[0]:
        if name not in ("q", "v", "observation"):
            yield Row.of(name, _block_errors(both_steps(ours, name), both_steps(theirs, name)))
