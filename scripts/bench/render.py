"""Times frames as observations, with the physics, beside MuJoCo's own renderer without it."""

import argparse
import itertools
import os
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

import phyz_env
from phyz_env.compute import default_device, pack_chw

from . import report
from .timing import Work, calls_per_second
from .worker import Worker, WorkerError

STEPS_PER_WAIT = 8
VARIANTS: dict[str, dict[str, Any]] = {
    "rgb": {"observe": "rgb"},
    "rgb, same-step autoreset": {"observe": "rgb", "autoreset_mode": "SameStep"},
    "depth": {"observe": "depth"},
    "rgb, depth and segmentation": {"observe": ["rgb", "depth", "segmentation"]},
    "rgb, shadows": {"observe": "rgb", "shadows": True},
    "rgb, shadows, anti-aliased": {"observe": "rgb", "shadows": True, "antialias": True},
    "no frames": {},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", nargs="?", default="Ant-v5", help="a task or a model file")
    parser.add_argument("--num-envs", type=int, default=4096)
    parser.add_argument("--size", type=int, default=64, help="the side of a frame")
    parser.add_argument("--camera", default="track", help="the name of one of the model's, or 'free'")
    parser.add_argument("--seconds", type=float, default=0.4, help="of warming up, and again of timing, for each line")
    parser.add_argument("--out", type=Path, help="a JSON file for the figures")


def make(args: argparse.Namespace, **keywords: Any) -> phyz_env.PhyzVectorEnv:
    keywords |= {"width": args.size, "height": args.size, "camera_name": None if args.camera == "free" else args.camera}
    build: Any = phyz_env.PhyzVectorEnv if os.path.isfile(args.target) else phyz_env.make_vec
    envs: phyz_env.PhyzVectorEnv = build(args.target, args.num_envs, **keywords)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    return envs


def resident_rate(envs: phyz_env.PhyzVectorEnv, seconds: float, after: Work = lambda: None) -> float:
    actions = [envs.gpu.tensor(envs.action_space.sample()) for _ in range(STEPS_PER_WAIT)]

    def steps() -> None:
        for each in actions:
            envs.step_resident(each)
            after()
        envs.gpu.synchronize()

    return envs.num_envs * STEPS_PER_WAIT * calls_per_second(steps, seconds)


def our_rates(args: argparse.Namespace) -> tuple[dict[str, float], dict[str, Any]]:
    """Frames per second, and the model's file with some of the poses that were drawn."""
    with closing(make(args, observe="rgb")) as envs:
        frames, actions = envs.resident.observations, envs.action_space.sample()
        planes = pack_chw(frames)
        rates = {
            "rgb, to numpy": args.num_envs * calls_per_second(lambda: envs.step(actions), args.seconds),
            "rgb, through pack_chw": resident_rate(envs, args.seconds, lambda: pack_chw(frames, out=planes)),
        }
        drawn = {"path": envs.get_attr("fullpath")[0], "poses": envs.world_state.download()[0][:32].tolist()}
    for name, keywords in VARIANTS.items():
        with closing(make(args, **keywords)) as envs:
            rates[name] = resident_rate(envs, args.seconds)
    return rates, drawn


def time_mujoco(args: argparse.Namespace, drawn: dict[str, Any]) -> Iterator[tuple[str, float]]:
    """Draws our poses with one OpenGL context. Like our default, it has no shadows, reflections or multisampling."""
    from OpenGL import GL

    model = mujoco.MjModel.from_xml_path(drawn["path"])
    model.vis.quality.offsamples = 0
    data, poses = mujoco.MjData(model), itertools.cycle(np.array(drawn["poses"]))
    with mujoco.Renderer(model, args.size, args.size) as renderer:
        for flag in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            renderer.scene.flags[flag] = False

        def frame() -> None:
            data.qpos = next(poses)
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
                stage(model, data)
            renderer.update_scene(data, -1 if args.camera == "free" else args.camera)
            renderer.render()

        frame()
        yield GL.glGetString(GL.GL_RENDERER).decode(), calls_per_second(frame, args.seconds)


def mujoco_rate(args: argparse.Namespace, drawn: dict[str, Any]) -> tuple[str, float] | None:
    """Uses a process of its own, since MuJoCo picks its OpenGL at import, and a broken one may abort."""
    for backend in [os.environ["MUJOCO_GL"]] if "MUJOCO_GL" in os.environ else ["egl", "osmesa"]:
        with closing(Worker(partial(time_mujoco, args, drawn), {"MUJOCO_GL": backend})) as worker:
            try:
                name, rate = worker.result()
            except WorkerError as error:
                print(f"MuJoCo could not draw with {backend}: {error}")
            else:
                return f"mujoco.Renderer, {backend} on {name}", rate
    return None


def run(args: argparse.Namespace) -> int:
    machine = report.machine(default_device().info)
    title = f"{args.target}, {args.num_envs:,} worlds, {args.size}x{args.size}, on {machine}"
    print(f"{title}\nOur figures include the physics, and are resident unless stated.", flush=True)
    rates, drawn = our_rates(args)
    peer = mujoco_rate(args, drawn)
    rows = [
        (name, f"{rate:,.0f}", f"{rate / peer[1]:,.1f}" if peer and name != "no frames" else "")
        for name, rate in rates.items()
    ]
    if peer:
        rows.append((f"{peer[0]}, without physics", f"{peer[1]:,.0f}", ""))
    print(f"\n{report.table(['Observations', 'Frames per second', 'To MuJoCo'], rows)}")
    report.save(args.out, {"title": title, "ours": rates, "mujoco": peer})
    return 0
