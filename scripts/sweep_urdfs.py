"""Loads each URDF under a folder, weighs it against its file, and steps it 1,000 times beside MuJoCo.

    python scripts/sweep_urdfs.py FOLDER

A robot floats above a ground, unless it has a link named `world`. One world is limp, and the other gets random forces
up to each joint's effort. The exit status is 1 unless every robot loads, has its mass, and stays stable while limp.
"""

import argparse
import re
import sys
import time
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np
from numpy.typing import NDArray

from phyz_env import PhyzVectorEnv
from phyz_env._env.vector import core_of
from phyz_env._load.messages import mujoco_warnings

WORLDS = 2
MASS_TOLERANCE = 1e-3


def stated_mass(robot: ElementTree.Element) -> float:
    """Links that are fixed to the link `world` do not count, since the world body has no mass."""
    fixed = ["world"]
    for parent in fixed:
        children = robot.findall(f"joint[@type='fixed']/parent[@link='{parent}']/../child")
        fixed += [child.attrib["link"] for child in children]
    moving = [link for link in robot.findall("link") if link.get("name") not in fixed]
    return sum(float(mass.attrib["value"]) for link in moving for mass in link.findall("inertial/mass"))


def diverges_in_mujoco(m: Any, actions: NDArray[np.float32]) -> bool:
    d = mujoco.MjData(m)
    with mujoco_warnings():
        for action in actions:
            d.ctrl = action
            mujoco.mj_step(m, d)
    return bool(d.warning[mujoco.mjtWarning.mjWARN_BADQACC].number)


def check(path: Path, robot: ElementTree.Element, steps: int) -> tuple[bool, str]:
    """Whether the robot passes, and its row of the table."""
    floating = robot.find("link[@name='world']") is None
    envs = PhyzVectorEnv(path, WORLDS, floating_base=floating, ground=floating, actuation="motors", layout="team")
    with closing(envs):
        m = core_of(envs).config.model.compiled
        efforts = np.where(m.actuator_ctrllimited, m.actuator_ctrlrange[:, 1], 0)
        actions = (np.random.default_rng(0).uniform(-1, 1, (steps, WORLDS, m.nu)) * efforts).astype(np.float32)
        actions[:, 0] = 0
        envs.reset(seed=0)
        ours = np.any([envs.step(action)[2] for action in actions], axis=0)
    theirs = [diverges_in_mujoco(m, actions[:, world]) for world in range(WORLDS)]
    mass, stated = m.body_mass[1:].sum(), stated_mass(robot)
    words = [("diverged" if x else "stable") + " (MuJoCo diverged)" * y for x, y in zip(ours, theirs, strict=True)]
    row = f"nv {m.nv}, {mass:.4f} kg for {stated:.4f}, limp: {words[0]}, driven: {', '.join(words[1:])}"
    return abs(mass - stated) <= MASS_TOLERANCE * stated and not ours[0], row


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--match", default="", metavar="REGEX", help="only the files with this in their path")
    parser.add_argument("--steps", type=int, default=1000)
    args = parser.parse_args(arguments)
    results = []
    for path in sorted(args.folder.rglob("*.urdf")):
        if not re.search(args.match, name := path.relative_to(args.folder).as_posix()):
            continue
        start = time.perf_counter()
        try:
            robot = ElementTree.parse(path).getroot()  # The masses are read without the loader under test.
            if all(joint.get("type") == "fixed" for joint in robot.findall("joint")):
                continue
            with warnings.catch_warnings(action="ignore"):
                passed, row = check(path, robot, args.steps)
        except (ValueError, ElementTree.ParseError) as error:
            passed, row = False, " ".join(str(error).split())
        results.append(passed)
        print(f"{'ok  ' if passed else 'FAIL'} {name}: {row} ({time.perf_counter() - start:.0f} s)", flush=True)
    print(f"{sum(results)} of {len(results)} robots with a moving joint passed.")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
