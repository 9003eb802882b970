"""Films policies with `phyz-env rollout --video`, and puts the films side by side for the README.

python scripts/readme_picture.py                  # The built-in policies.
python scripts/readme_picture.py --robots runs    # Those that docs/robots.md trains.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import imageio.v2 as imageio
import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[1]
STEPS = {"HalfCheetah-v5": 70, "Ant-v5": 70, "Humanoid-v5": 234}  # 3.5 s of each
WIDTH, HEIGHT, COLOURS = 220, 160, 112
FRAME_SECONDS = 0.05


def built_in() -> list[list[str]]:
    return [f"{task} --policy {task} --seed 1 --steps {steps}".split() for task, steps in STEPS.items()]


def robots(runs: Path) -> list[list[str]]:
    def arguments(task: str, policy: str, flags: str, **camera: Any) -> list[str]:
        files = [f"{ROOT}/scripts/examples/robots/{task}", "--policy", str(runs / f"{policy}.npz")]
        return [*files, *flags.split(), "--set", f"default_camera_config={json.dumps(camera)}"]

    following = {"type": 1, "trackbodyid": 1, "elevation": -15}
    facing = {"lookat": [0.4, 0, 0.3], "distance": 1.15, "azimuth": 120, "elevation": -12}
    forwards = "--set command_low=0.8,0,0 --set command_high=0.8,0,0"
    return [
        arguments("go1.py:Go1Stairs", "Go1Rough", "--steps 210", distance=1.2, azimuth=150, **following),
        arguments("g1.py:G1Flat", "G1Flat", f"--steps 210 {forwards}", distance=2.2, azimuth=130, **following),
        arguments("panda.py:PandaLift", "PandaLift", "--steps 210", **facing),
    ]


def film(arguments: list[str], start: float, path: Path) -> list[Any]:
    """Two seconds, from `start` on."""
    common = f"--num-envs 1 --set width={WIDTH} --set height={HEIGHT} --video".split()
    subprocess.run([sys.executable, "-m", "phyz_env", "rollout", *arguments, *common, str(path)], check=True)
    with imageio.get_reader(path) as reader:
        frames, seconds = [frame[..., :3] for frame in reader], reader.get_meta_data()["duration"] / 1000
    return [frames[round(moment / seconds)] for moment in np.arange(start, start + 2, FRAME_SECONDS)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", nargs="?", type=Path, help="(default: policies.gif or robots.gif in docs/figures)")
    parser.add_argument("--robots", type=Path, metavar="DIR", help="has Go1Rough.npz, G1Flat.npz and PandaLift.npz")
    args = parser.parse_args()
    out = args.out or ROOT / "docs/figures" / ("robots.gif" if args.robots else "policies.gif")
    scenes, starts = (robots(args.robots), (2.0, 2.0, 0.0)) if args.robots else (built_in(), (1.5, 1.5, 1.5))
    with tempfile.TemporaryDirectory() as folder:
        films = [film(*scene, Path(folder, "film.gif")) for scene in zip(scenes, starts, strict=True)]
    frames = np.concatenate(films, axis=2)
    palette = Image.fromarray(np.vstack(list(frames))).quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=3)
    first, *rest = (Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(out, save_all=True, append_images=rest, duration=1000 * FRAME_SECONDS, loop=0)
    print(f"{out}: {out.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
