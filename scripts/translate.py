"""Checks every shipped kernel against WebGPU's default limits, and with a shader compiler that needs no GPU.

    npm install --prefix runs/tint webgpu              # Has Tint, which holds WGSL to its specification.
    python scripts/translate.py --tint runs/tint

    cargo install naga-cli --version '^29' --locked    # What wgpu translates to Metal's MSL and Direct3D's HLSL with.
    python scripts/translate.py --out runs/translated

The kernels are those that the package asks a device for while this uses each feature. None is run.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import wgpu

from phyz_env import PhyzVectorEnv, Policy
from phyz_env._assets import SHADERS, shader
from phyz_env._gpu.pipelines import Pipeline, layout_entry, limits_needed
from phyz_env._gpu.queue import Launch
from phyz_env._gpu.wgsl.reflect import Module
from phyz_env._load.load import load_model, model_names, resolve_model
from phyz_env._physics.forward import ThreadEngine
from phyz_env._tasks import OWN_TASKS, TASKS
from phyz_env._verify.posed import pair_kernel
from phyz_env.compute import Device, Restriction, Sheaf, default_device, pack_chw
from phyz_env.compute._activations import ACTIVATIONS
from phyz_env.compute._matmul import TILES, matmul
from phyz_env.tasks import Task, World

DEFAULT_LIMITS = {
    "max-storage-buffers-per-shader-stage": 8,
    "max-uniform-buffers-per-shader-stage": 12,
    "max-uniform-buffer-binding-size": 65_536,
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-size-x": 256,
    "max-compute-workgroup-size-y": 256,
    "max-compute-workgroup-size-z": 64,
    "max-compute-workgroup-storage-size": 16_384,
}
PRIVATE_BYTES = 16_384  # No limit of WebGPU's, but NVIDIA's driver loses the device on a kernel with so many.

LAYOUTS = ("free", "lockstep", "team")

EVERY_SHAPE = """<mujoco><asset>
    <mesh name="wedge" vertex="0 0 0  .2 0 0  0 .2 0  0 0 .2"/>
    <hfield name="hills" nrow="2" ncol="2" size="1 1 .1 .1" elevation="0 1 1 0"/>
    <texture name="tiles" type="2d" builtin="checker" width="4" height="4"/><material name="tiles" texture="tiles"/>
</asset><worldbody>
    <geom type="plane" size="5 5 .1" material="tiles"/><geom type="hfield" hfield="hills"/>
    <body pos="0 0 1"><freejoint/><geom type="box" size=".1 .1 .1"/><geom type="cylinder" size=".1 .1"/></body>
    <body pos="0 0 2"><joint type="slide"/><geom type="mesh" mesh="wedge"/><geom type="box" size=".1 .1 .1"/>
        <geom type="ellipsoid" size=".1 .2 .1"/><geom type="capsule" size=".1 .1"/></body>
</worldbody></mujoco>"""

# The friction that only the team engine has.
ROPE = """<mujoco><worldbody>
    <site name="end"/><site name="eye" pos="1 0 1"/>
    <body pos="1 0 0"><joint type="slide" frictionloss="1"/><geom size=".1"/><site name="load"/></body>
</worldbody><tendon><spatial stiffness="10">
    <site site="end"/><site site="eye" capstan="0.3"/><site site="load"/>
</spatial></tendon></mujoco>"""
NO_SLIP = ROPE.replace(' capstan="0.3"', "").replace("<mujoco>", '<mujoco><option noslip_iterations="2"/>')

ECCENTRIC = """<mujoco><worldbody><geom type="plane" size="0 0 1"/>
    <body><freejoint/><geom size="0.1" pos="3 0 0"/></body></worldbody></mujoco>"""

STICKY = """<mujoco><option integrator="implicit"/><worldbody><geom name="floor" type="plane" size="0 0 1"/>
    <body name="pad" pos="0 0 1"><freejoint/><geom name="pad" type="box" size=".1 .1 .1" gap="0.01"/></body>
    <body pos="0 0 2"><joint/><geom name="egg" type="ellipsoid" size=".1 .2 .1"/></body>
</worldbody><actuator><adhesion body="pad" ctrlrange="0 1"/></actuator>
<sensor><distance name="apart" geom1="pad" geom2="egg" cutoff="9"/></sensor></mujoco>"""


class Sensing(Task):
    xml_file = STICKY

    def reward(self, world: World) -> float:
        return 0.0

    def observe(self, world: World) -> Any:
        return world.sensor("apart")


class Thorough(Task):
    """Takes the paths of the kernels that only some tasks do."""

    xml_file, tables = EVERY_SHAPE, {"heights": np.arange(3)}
    env_keywords = {"actuation": "joints"}  # noqa: RUF012
    settle_steps: int = 0

    def reset(self, world: World) -> None:
        def lift() -> None:
            world.qpos[2] += world.tables["heights"][world.random.integers(3)] + world.random.exponential()

        world.repeat(lift, until=lambda: world.ncon == 0)
        world.settle(self.settle_steps)

    def substep(self, world: World) -> Any:
        return world.ctrl + world.qfrc_bias

    def reward(self, world: World) -> float:
        return 0.0

    def observe(self, world: World) -> Any:
        return world.qpos


class Source(NamedTuple):
    name: str
    text: str
    entry: str
    constants: dict[str, float]


class Recorder(Device):
    """A GPU with the default limits that records the source of each kernel, and skips its dispatches."""

    def __init__(self) -> None:
        self._open(default_device()._wgpu, None)
        self.info = replace(self.info, is_software=False)
        self.limits |= DEFAULT_LIMITS
        self.sources: list[Source] = []
        self.topic = ""
        self._loop_cap = None
        submit = self._queue.submit
        vars(self._queue)["submit"] = lambda steps: submit(
            [x for x in steps if not isinstance(x, Launch) or x.pipeline]
        )
        vars(self.pipelines)["_compile"] = self._keep

    def _keep(self, text: str, entry: str, constants: dict[str, float], label: str, trusted: bool) -> Pipeline:
        name = re.sub(r"[^\w.-]", "_", f"{len(self.sources):03}-{self.topic}-{label}")
        self.sources.append(Source(name, text, entry, constants))
        module = Module(text, constants)
        bindings = module.bindings(entry)
        layout = self._wgpu.create_bind_group_layout(entries=[layout_entry(binding) for binding in bindings])
        return Pipeline(None, layout, bindings, module.workgroup_size(entry))  # type: ignore[arg-type]


def use_env(device: Device, model: str | None = None, **keywords: Any) -> None:
    with closing(PhyzVectorEnv(model, 2, gpu=device, **keywords)) as envs:
        envs.reset()


def use_variants(device: Device) -> None:
    vary = {"body_mass": {"scale": (0.9, 1.1)}, "geom_friction": {"scale": (0.9, 1.1)}}
    for layout in LAYOUTS:
        use_env(device, task="Hopper-v5", vary=vary, layout=layout)
        use_env(device, task=Thorough, settle_steps=2 * (layout != "lockstep"), layout=layout)
        use_env(device, EVERY_SHAPE, layout=layout)
        use_env(device, EVERY_SHAPE.replace('<geom type="hfield" hfield="hills"/>', ""), layout=layout)
    use_env(device, ROPE)
    use_env(device, NO_SLIP)
    use_env(device, ECCENTRIC)
    use_env(device, task=Sensing)
    use_env(device, EVERY_SHAPE, observe=["rgb", "depth"], width=8, height=8, shadows=True, autoreset_mode="SameStep")
    use_env(device, "pendulum", observe="segmentation", width=8, height=8)
    gpu = device.info
    device.info, device._loop_cap = replace(gpu, is_software=True), 65_535  # As for a step that is split in time.
    for layout in LAYOUTS:
        use_env(device, task="Hopper-v5", layout=layout)
    device.info, device._loop_cap = gpu, None
    with closing(PhyzVectorEnv("pendulum", 2, gpu=device)) as envs:
        envs.reset()
        envs.world_state.upload(q=[0], worlds=[1])
        envs.set_attr("_elapsed_steps", 1)
        envs.rollout(Policy([np.zeros((1, 2))], [[0]]), 1)


def use_checks(device: Device) -> None:
    for name in ("compute/doctor", "compute/loop_cap", "compute/stamp"):
        device.kernel(shader(name))
    pair_kernel(device, ThreadEngine(load_model(resolve_model(EVERY_SHAPE))).collision.narrow_phases)


def use_tensors(device: Device) -> None:
    batch, x, long = device.batch(), device.zeros((4, 4)), device.zeros((1, 20_000))
    for operation in (batch.relu, batch.sigmoid, batch.tanh, batch.swish, batch.gelu):
        operation(x)
    for combine in (batch.add, batch.sub, batch.mul):
        combine(x, x)
        combine(x, device.zeros(4))
    batch.clip(batch.scale(batch.gelu(x, "none"), 2), 0, 1)
    batch.dot(long.reshape(-1), long.reshape(-1))
    batch.linear(long, long, device.zeros(1))
    batch.matmul(long, long.reshape((-1, 1)))
    for tile in TILES:
        for size in (4, 5):
            a, out = device.zeros((size, size)), device.zeros((size, size))
            matmul(a, a, out, tile=tile)
            matmul(a, a, out, tile=tile, transposed=True, bias=device.zeros(size))
    for activation in ACTIVATIONS:
        matmul(x, x, device.zeros((4, 4)), transposed=True, activation=activation)


def use_images(device: Device) -> None:
    for side in (3, 4):
        for channels in range(1, 5):
            pack_chw(np.zeros((2, side, side, channels), np.uint8), device=device)
    texture = device._wgpu.create_texture(size=(4, 4, 2), format="rgba8uint", usage=wgpu.TextureUsage.TEXTURE_BINDING)
    pack_chw(texture, device=device)


def use_sheaves(device: Device) -> None:
    star = [(0, k) for k in range(1, 3000)]  # Its hub is reduced in several rounds.
    mapped = dict.fromkeys(("source_maps", "target_maps"), [Restriction.dense(np.ones((2, 3)))] * len(star))
    kinds: list[tuple[int, dict[str, Any]]] = [(1, {}), (4, {}), (3, mapped)]
    for dim, maps in kinds:
        sheaf, x = Sheaf(3000, dim, star, device=device, **maps), device.zeros((3000, dim))
        for operator in (sheaf.residuals, sheaf.node_energy, sheaf.energy, sheaf.gradient, sheaf.laplacian_matvec):
            operator(x)
        sheaf.hotspots(x, 2)
        sheaf.attention(x)
        sheaf.route(x)
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):  # No kernel has run, so it works on zeros.
            sheaf.spectrum(max_iter=2)


def collect(tasks: Iterable[str] = (*TASKS, *OWN_TASKS), models: Iterable[str] = ()) -> list[Source]:
    uses: list[tuple[str, Callable[[Device], None]]] = [
        (use.__name__.removeprefix("use_"), use)
        for use in (use_variants, use_checks, use_tensors, use_images, use_sheaves)
    ]
    for layout in LAYOUTS:
        uses += [(f"{task}-{layout}", partial(use_env, task=task, layout=layout)) for task in tasks]
        uses += [(f"{Path(model).stem}-{layout}", partial(use_env, model=model, layout=layout)) for model in models]
    with closing(Recorder()) as device:
        for device.topic, use in uses:
            use(device)
        return device.sources


def unused_shaders(sources: Sequence[Source]) -> list[str]:
    names = (path.relative_to(SHADERS).with_suffix("").as_posix() for path in sorted(SHADERS.rglob("*.wgsl")))
    return [name for name in names if not any(shader(name) in source.text for source in sources)]


def excesses(source: Source) -> list[str]:
    """What the kernel needs beyond the default limits."""
    module = Module(source.text, source.constants)
    bindings = module.bindings(source.entry)
    needs = limits_needed(bindings, module.workgroup_size(source.entry), module.workgroup_memory(source.entry))
    needs["max-uniform-buffer-binding-size"] = max((x.layout.size for x in bindings if x.kind == "uniform"), default=0)
    found = [f"{name} of {need}" for name, need in needs.items() if need > DEFAULT_LIMITS[name]]
    found += ["the feature shader-f16"] * module.enables_f16
    return found + [f"{size} bytes of private arrays" for size in [module.private_arrays()] if size >= PRIVATE_BYTES]


def translate(naga: str, source: Source, folder: Path) -> list[str]:
    """Gives naga's complaint, if it has one."""
    wgsl, *outputs = paths = [folder / f"{source.name}.{suffix}" for suffix in ("wgsl", "metal", "hlsl")]
    wgsl.write_text(source.text)
    for output in outputs:
        output.unlink(missing_ok=True)
    overrides = [word for name, value in source.constants.items() for word in ("--override", f"{name}={value}")]
    command = [naga, "--metal-version", "2.1", "--shader-model", "51", *overrides, *map(str, paths)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return [] if not done.returncode and all(map(Path.exists, outputs)) else [f"naga failed: {done.stderr.strip()}"]


def narrowed(text: str) -> str:
    """float64 is wgpu's own extension of WGSL, for the adapters that have it. Tint gets such a kernel in float32."""
    return re.sub(r"(?<=\d)lf\b|\bf64\b", lambda found: "f" if found[0] == "lf" else "f32", text)


def tint(folder: Path, sources: Sequence[Source]) -> list[str]:
    """Gives Tint's complaints. `folder` is where npm has installed the package `webgpu`."""
    command = ["node", str(Path(__file__).with_name("tint.mjs")), str(folder)]
    kernels = json.dumps([source._replace(text=narrowed(source.text))._asdict() for source in sources])
    return list(
        json.loads(subprocess.run(command, input=kernels, stdout=subprocess.PIPE, text=True, check=True).stdout)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", help="model files to take besides the built-in ones")
    parser.add_argument("--out", type=Path, default=Path("runs/translated"))
    parser.add_argument("--naga", default="naga", help="the program")
    parser.add_argument("--tint", type=Path, help="check with Tint instead, from the folder that npm installed it in")
    args = parser.parse_args()
    if args.tint is None and shutil.which(args.naga) is None:
        parser.error(f"there is no program {args.naga!r}; `cargo install naga-cli --version '^29' --locked` builds it")
    sources = collect(models=[*model_names(), *args.models])
    problems = [f"shaders/{name}.wgsl: no kernel here uses it" for name in unused_shaders(sources)]
    problems += [f"{source.name}: needs {excess}" for source in sources for excess in excesses(source)]
    if args.tint:
        problems += tint(args.tint, sources)
    else:
        args.out.mkdir(parents=True, exist_ok=True)
        problems += [f"{x.name}: {complaint}" for x in sources for complaint in translate(args.naga, x, args.out)]
        print(f"MSL and HLSL are in {args.out}")
    print(*problems, f"{len(sources)} kernels, {len(problems)} problems", sep="\n")
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
