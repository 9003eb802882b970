"""Randomises every field of some models, and gives the error against MuJoCo and the speed beside the plain model."""

import argparse
import time
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from phyz_env import PhyzVectorEnv
from phyz_env._env.vector import core_of
from phyz_env._physics.collision.pairs import colliding_geoms
from phyz_env._verify.compare import MEDIAN_BOUND, TAIL_BOUND, state_errors
from phyz_env._verify.reference import BareReference
from phyz_env.compute import default_device

from . import report, workload

EPISODE_STEPS = 200  # for both envs, so that even a model without a task pays for its resets
_COMPARED, _STEPS_BEFORE = 1000, 30


def everything(m: Any) -> dict[str, Any]:
    """The keyword `vary` for all fields that the model uses. Adding friction loss would change the solver's work."""
    movable = np.flatnonzero((m.body_simple == 0) & (m.body_mass > 0)).tolist()  # MuJoCo moves no other centre.
    scale = {"scale": (0.7, 1.3)}
    choices = {
        "body_mass": (True, scale | {"inertia": True}),
        "body_ipos": (movable, {"names": movable, "offset": (-0.01, 0.01)}),
        "geom_friction": (len(colliding_geoms(m)), scale),
        "pair_friction": (m.npair, scale),
        **{name: (getattr(m, name).any(), scale) for name in ("dof_damping", "dof_armature", "dof_frictionloss")},
        "actuator_gainprm": (m.nu and not m.actuator_biasprm.any(), scale),
        "actuator_kp": (m.actuator_biasprm[:, 1].any(), scale),
        "actuator_kd": (m.actuator_biasprm[:, 2].any(), scale),
        "gravity": (True, {"offset": (-0.5, 0.5)}),
    }
    return {name: options for name, (present, options) in choices.items() if present}


def errors(envs: PhyzVectorEnv, reference: BareReference, actions: list[Any]) -> Any:
    """The errors of one step from states that random actions reach, in the worlds that the step does not reset."""
    envs.reset(seed=0)
    for batch in actions[:_STEPS_BEFORE]:
        _, _, terminated, truncated, _ = envs.step(batch)
    worlds, m = np.flatnonzero(~(terminated | truncated))[:_COMPARED], reference.model
    names = [name for name in core_of(envs).attributes.varied.shapes if hasattr(m, name) or name == "gravity"]
    fields = {name: envs.get_attr(name) for name in names}
    act = envs.get_attr("act") if m.na else np.zeros(envs.num_envs)
    q, v = envs.world_state.download()
    envs.step(actions[_STEPS_BEFORE])
    states = []
    for k in worlds:
        for name, values in fields.items():
            getattr(m.opt if name == "gravity" else m, name)[:] = values[k]
        mujoco.mj_setConst(m, reference.data)
        reference.set_state(q[k], v[k], act[k])
        states.append(reference.step(actions[_STEPS_BEFORE][k])[0])
    both = np.hstack(envs.world_state.download(), dtype=np.float64)[worlds], np.array(states)
    return state_errors(*({"q": rows[:, : m.nq], "v": rows[:, m.nq :]} for rows in both))


def rate(envs: PhyzVectorEnv, actions: list[Any]) -> float:
    envs.reset(seed=0)
    envs.set_attr("_elapsed_steps", np.arange(envs.num_envs) * 37 % EPISODE_STEPS)
    return workload.resident_rate(envs, actions)


def measure(name: str, worlds: int) -> bool:
    plain = workload.make(name, worlds, max_episode_steps=EPISODE_STEPS)
    reference = BareReference(Path(plain.get_attr("fullpath")[0]), plain.frame_skip)
    start = time.perf_counter()
    varied = workload.make(name, worlds, max_episode_steps=EPISODE_STEPS, vary=everything(reference.model))
    built = time.perf_counter() - start
    actions = workload.random_actions(name, plain.single_action_space, worlds)
    found = errors(varied, reference, actions)
    median, tail = np.percentile(found, [50, 99])
    rates = [rate(envs, actions) for envs in (plain, varied)]
    print(
        f"{name}: error in {len(found)} worlds: median {median:.1e}, 99th percentile {tail:.1e}; "
        f"built in {built:.1f} s; {rates[1]:,.0f} resident steps/s, {rates[1] / rates[0]:.0%} of the plain model's",
        flush=True,
    )
    for envs in (plain, varied):
        envs.close()
    return bool(median <= MEDIAN_BOUND and tail <= TAIL_BOUND)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="*", default=["Hopper-v5", "Ant-v5", "Humanoid-v5"], help="ids or files")
    parser.add_argument("--worlds", type=int, help="by default 32,768, or 1,024 on a software adapter")


def run(args: argparse.Namespace) -> int:
    info = default_device().info
    print(report.machine(info), flush=True)
    workload.warm_clock("InvertedPendulum-v5")
    passed = [measure(name, args.worlds or (1024 if info.is_software else 32_768)) for name in args.models]
    return 0 if all(passed) else 1
