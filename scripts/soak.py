"""Steps each task a billion times on the GPU and counts what went wrong, or checks that memory stays flat.

    python scripts/soak.py --out runs/soak --seconds 400    # Repeat it until nothing is left to do.
    python scripts/soak.py hand.xml --num-envs 8192 --steps 10000000
    python scripts/soak.py --memory

The exit status is 1 if a result was not finite, contacts overflowed or memory grew, and 2 if steps are left to do.
"""

import argparse
import gc
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

import phyz_env
from phyz_env import PhyzVectorEnv, Policy
from phyz_env._env.policy import policy_names
from phyz_env._files import replacing
from phyz_env._load.load import compile_model, resolve_model
from phyz_env._tasks import TASKS
from phyz_env.compute import MLP, Tensor, default_device
from phyz_env.compute._batch import Batch

KINDS = ("random", "saturated", "trained")
COUNTS = ("not_finite", "episodes", "time_limits", "diverged", "overflowed")  # as in `totals` of the kernels below
LARGE_ENV = 8448  # So many worlds get the same kernel as any larger number.
SECONDS_PER_REPORT = 0.5
ALLOWED_GROWTH = 8 << 20  # bytes

ACT = """
struct Settings { kind: u32, seed: u32, width: u32 }
@group(0) @binding(0) var<uniform> settings: Settings;
@group(0) @binding(1) var<storage, read> bounds: array<vec2f>;
@group(0) @binding(2) var<storage, read_write> actions: array<f32>;
@group(0) @binding(3) var<storage, read_write> clocks: array<u32>;

fn mixed(word: u32) -> u32 {
    let x = (word ^ (word >> 16u)) * 0x7feb352du;
    let y = (x ^ (x >> 15u)) * 0x846ca68bu;
    return y ^ (y >> 16u);
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let i = id.x + id.y * groups.x * 256u;
    if i >= arrayLength(&actions) {
        return;
    }
    let range = bounds[i % settings.width];
    // Saturated actions hold for 1, 2, 4, ... or 512 steps, by world: some shake the model and some lean on it.
    let saturated = settings.kind == 1u;
    let time = clocks[i] >> select(0u, i / settings.width % 10u, saturated);
    let share = f32(mixed(mixed(i ^ mixed(settings.seed)) + time) >> 8u) / 16777216.0;
    let drawn = mix(range.x, range.y, select(share, round(share), saturated));
    actions[i] = select(drawn, clamp(actions[i], range.x, range.y), settings.kind == 2u);
    clocks[i] += 1u;
}
"""

COUNT_NOT_FINITE = """
@group(0) @binding(0) var<storage, read> values: array<f32>;
@group(0) @binding(1) var<storage, read_write> totals: array<atomic<u32>>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let i = id.x + id.y * groups.x * 256u;
    if i < arrayLength(&values) && (bitcast<u32>(values[i]) & 0x7f800000u) == 0x7f800000u {
        atomicAdd(&totals[0], 1u);
    }
}
"""

COUNT_FLAGS = """
@group(0) @binding(0) var<storage, read> terminated: array<u32>;
@group(0) @binding(1) var<storage, read> truncated: array<u32>;
@group(0) @binding(2) var<storage, read> diverged: array<u32>;
@group(0) @binding(3) var<storage, read> overflowed: array<u32>;
@group(0) @binding(4) var<storage, read_write> totals: array<atomic<u32>>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let i = id.x + id.y * groups.x * 256u;
    if i < arrayLength(&terminated) {
        if (terminated[i] | truncated[i]) != 0u { atomicAdd(&totals[1], 1u); }
        if truncated[i] != 0u { atomicAdd(&totals[2], 1u); }
        if diverged[i] != 0u { atomicAdd(&totals[3], 1u); }
        if overflowed[i] != 0u { atomicAdd(&totals[4], 1u); }
    }
}
"""

Record = dict[str, Any]

turn: Any = None  # The lock that gives one process at a time the GPU.


class Soak:
    """Draws actions, steps and counts faults, all on the GPU. Same-step autoreset makes every step run the physics."""

    def __init__(self, envs: PhyzVectorEnv, task: str, kind: str, seed: int) -> None:
        self.envs, self.totals = envs, envs.gpu.zeros(len(COUNTS), np.uint32)
        self.act, self.count = self._acting(task, kind, seed), self._counting()
        envs.reset(seed=seed * envs.num_envs)

    def run(self, steps: int) -> dict[str, int]:
        for _ in range(steps):
            self.act.execute()
            self.envs.step_resident()
            self.count.execute()
        totals = self.totals.numpy()
        self.totals.write(np.zeros_like(totals))
        return dict(zip(COUNTS, totals.tolist(), strict=True))

    def _acting(self, task: str, kind: str, seed: int) -> Batch:
        device, resident, space = self.envs.gpu, self.envs.resident, self.envs.single_action_space
        batch, actions = device.batch(), resident.actions
        if kind == "trained":
            policy = Policy.load(task)
            x = batch.mul(batch.sub(resident.observations, policy.observation_mean), 1 / policy.observation_std)
            x = (
                x
                if policy.observation_clip is None
                else batch.clip(x, -policy.observation_clip, policy.observation_clip)
            )
            MLP(policy.weights, policy.biases, policy.activation, device=device)(x, actions, batch)
        settings = np.array([KINDS.index(kind), seed, actions.shape[1]], np.uint32)
        bounds = np.column_stack([space.low, space.high])  # type: ignore[attr-defined]
        batch.call(device.kernel(ACT), settings, bounds, actions, device.zeros(actions.shape, np.uint32), fold=True)
        return batch

    def _counting(self) -> Batch:
        device, resident = self.envs.gpu, self.envs.resident
        batch, info = device.batch(), resident.info
        handed_out: list[Tensor] = [resident.observations, resident.final_observations, resident.rewards]
        for tensor in handed_out + [tensor for tensor in info.values() if tensor.dtype == np.float32]:
            batch.call(device.kernel(COUNT_NOT_FINITE), tensor, self.totals, n=tensor.nbytes // 4, fold=True)
        flags = resident.terminated, resident.truncated, info["diverged"], info["contact_overflow"]
        batch.call(device.kernel(COUNT_FLAGS), *flags, self.totals, n=self.envs.num_envs, fold=True)
        return batch


def build(task: str, count: int) -> PhyzVectorEnv:
    """A model file gets episodes of 1,000 steps, each of 4 physics steps, from its first keyframe."""
    if task in TASKS:
        return phyz_env.make_vec(task, count, autoreset_mode="SameStep")
    model = compile_model(resolve_model(task))
    keywords: dict[str, Any] = {"frame_skip": 4, "max_episode_steps": 1000, "keyframe": 0 if model.nkey else None}
    return PhyzVectorEnv(model, count, autoreset_mode="SameStep", **keywords)


def record_file(folder: Path, task: str) -> Path:
    return folder / f"{Path(task).stem}.json"


def kinds_of(task: str) -> tuple[str, ...]:
    return KINDS if task in policy_names() else KINDS[:2]


def read_records(folder: Path, task: str) -> dict[str, Record]:
    path, blank = record_file(folder, task), dict.fromkeys(("steps", "seconds", "runs", *COUNTS), 0)
    saved = json.loads(path.read_text()) if path.exists() else {}
    return {kind: blank | saved.get(kind, {}) for kind in kinds_of(task)}


def steps_left(records: dict[str, Record], steps: int) -> dict[str, int]:
    share = -(-steps // len(records))
    return {kind: share - record["steps"] for kind, record in records.items() if record["steps"] < share}


def soak_task(task: str, args: argparse.Namespace, deadline: float) -> None:
    records = read_records(args.out, task)
    left = steps_left(records, args.steps)
    with closing(build(task, min(args.num_envs, LARGE_ENV))) as small:
        for kind in left:  # Compiles everything, while another process has the GPU.
            Soak(small, task, kind, 0).run(1)
    with turn, closing(build(task, args.num_envs)) as envs:
        for kind, steps in left.items():
            if time.time() >= deadline:
                return
            record, due, chunk = records[kind], -(-steps // args.num_envs), 4
            soak = Soak(envs, task, kind, len(KINDS) * record["runs"] + KINDS.index(kind))
            record |= {"runs": record["runs"] + 1, "adapter": str(envs.gpu.info), "num_envs": args.num_envs}
            while due and time.time() < deadline:
                start, chunk = time.perf_counter(), min(chunk, due)
                done: Record = soak.run(chunk)
                done |= {"steps": chunk * args.num_envs, "seconds": time.perf_counter() - start}
                record |= {name: record[name] + value for name, value in done.items()}
                with replacing(record_file(args.out, task)) as draft:
                    draft.write_text(json.dumps(records, indent=1))
                due, chunk = due - chunk, max(1, min(4 * chunk, int(chunk * SECONDS_PER_REPORT / done["seconds"])))


def share_lock(lock: Any) -> None:
    global turn
    turn = lock


def soak(args: argparse.Namespace) -> int:
    args.out.mkdir(parents=True, exist_ok=True)
    deadline, failed = time.time() + args.seconds, False
    waiting = [task for task in args.tasks if steps_left(read_records(args.out, task), args.steps)]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(args.jobs, context, share_lock, (context.Lock(),), max_tasks_per_child=1) as pool:
        jobs = {pool.submit(soak_task, task, args, deadline): task for task in waiting}
        for job in as_completed(jobs):
            failed |= job.exception() is not None
            print(f"{jobs[job]}: {job.exception() or 'saved'}", file=sys.stderr, flush=True)
    results = {task: read_records(args.out, task) for task in args.tasks}
    print(table(results))
    if unfinished := [task for task, records in results.items() if steps_left(records, args.steps)]:
        print(f"\nSteps are left to do for {', '.join(unfinished)}: run this again.")
    failed |= any(r["not_finite"] or r["overflowed"] for records in results.values() for r in records.values())
    return 1 if failed else 2 if unfinished else 0


def table(results: dict[str, dict[str, Record]]) -> str:
    columns = {"steps": "Env steps", "episodes": "Episodes", "time_limits": "To the time limit"}
    columns |= {"not_finite": "Not finite", "overflowed": "Contact overflows", "diverged": "Diverged"}
    rows = [["Task", "Actions", *columns.values(), "Seconds"], ["---"] * (len(columns) + 3)]
    for task, records in results.items():
        for kind, record in records.items():
            rows.append([task, kind, *(f"{record[name]:,}" for name in columns), f"{record['seconds']:.1f}"])
    runs = (record for records in results.values() for record in records.values() if record["runs"])
    places = sorted({f"{record['num_envs']:,} worlds on {record['adapter']}" for record in runs})
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", *places])


def memory_in_use() -> tuple[int, int]:
    """The process's resident bytes, and the bytes of GPU buffers. On a software adapter, those are resident too."""
    gc.collect()
    device = default_device()
    device.synchronize()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE"), device.memory.live + device.memory.pooled


def growth(work: Callable[[int], object], count: int) -> tuple[int, int]:
    """How much `memory_in_use` grows over `count` calls, after a warm-up that fills the pools."""
    readings = []
    for calls in (count // 5 + 1, count):
        for k in range(calls):
            work(k)
        readings.append(memory_in_use())
    (host, buffers), (host_after, buffers_after) = readings
    return host_after - host, buffers_after - buffers


def check_memory(task: str, steps: int, cycles: int) -> int:
    def step(k: int) -> None:
        envs.step(actions)
        if k % 100 == 0:
            use_the_rest(envs)

    def use_the_rest(envs: PhyzVectorEnv) -> None:
        envs.step_resident()
        envs.rollout(policy, 4, action_std=0.5)
        envs.world_state.restore(envs.world_state.snapshot(), [0])
        envs.reset(options={"reset_mask": np.arange(envs.num_envs) < 3})

    def cycle(_: int) -> None:
        with closing(phyz_env.make_vec(task, 4096)) as built:
            built.reset()
            built.step(built.action_space.sample())
            use_the_rest(built)

    envs = phyz_env.make_vec(task, 64)
    actions, size = envs.action_space.sample(), envs.reset(seed=0)[0].shape[1]
    policy = Policy([np.zeros((actions.shape[1], size))], [np.zeros(actions.shape[1])])
    grown = {f"{steps:,} steps": growth(step, steps), f"{cycles:,} builds and closes": growth(cycle, cycles)}
    print(f"| Growth over, for {task} on {envs.gpu.info} | Host, KiB | GPU buffers, KiB |\n|---|---|---|")
    for name, (host, buffers) in grown.items():
        print(f"| {name} | {host >> 10:,} | {buffers >> 10:,} |")
    return int(any(host > ALLOWED_GROWTH or buffers > 0 for host, buffers in grown.values()))


def positive(text: str) -> int:
    if not 1 <= float(text) < float("inf"):
        raise ValueError(text)
    return int(float(text))


def main(argv: Iterable[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "tasks", nargs="*", help="or model files; by default all eleven, or InvertedPendulum-v5 for --memory"
    )
    parser.add_argument("--out", type=Path, default=Path("runs/soak"), help="keeps the counts between calls")
    parser.add_argument("--steps", type=positive, help="for each task: 1e9, shared by its kinds of action; or 1e5")
    parser.add_argument("--num-envs", type=positive, default=131_072, help="leaves each world 2,500 steps or more")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stops stepping after this time")
    parser.add_argument("--jobs", type=positive, default=os.cpu_count(), help="tasks that compile side by side")
    parser.add_argument("--memory", action="store_true", help="checks the memory instead (Linux only)")
    parser.add_argument("--cycles", type=positive, default=100, help="builds and closes for --memory")
    args = parser.parse_args(argv if argv is None else list(argv))
    if unknown := [task for task in args.tasks if task not in TASKS and not Path(task).is_file()]:
        parser.error(f"there is no task or file {unknown[0]!r}; the tasks are {', '.join(TASKS)}")
    if args.memory:
        return max(
            check_memory(task, args.steps or 10**5, args.cycles) for task in args.tasks or ["InvertedPendulum-v5"]
        )
    args.tasks, args.steps = list(dict.fromkeys(args.tasks or TASKS)), args.steps or 10**9
    return soak(args)


if __name__ == "__main__":
    sys.exit(main())
