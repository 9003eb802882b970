"""Turns the measurements into Markdown tables and a plot."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..report import millions, table

Task = dict[str, Any]  # One task's measurements, as they are saved.
Cell = Callable[[Task], str]


def _best(task: Task, way: str) -> tuple[float, int]:
    return max((point[way], int(worlds)) for worlds, point in task["ours"].items())


def _at_best(way: str) -> Cell:
    return lambda task: f"{millions(_best(task, way)[0])} ({_best(task, way)[1]:,})"


def _fastest(task: Task, peer: str) -> float:
    return float(max(task[peer].values()))


def _crossover(task: Task) -> str:
    """The N at which Gymnasium's serial loop takes as long as our smallest step."""
    worlds, point = min((int(worlds), point) for worlds, point in task["ours"].items())
    return f"{worlds / point['step'] * _fastest(task, 'sync'):.1f}"


def _phases(worlds: Callable[[Task], int]) -> Cell:
    return lambda task: " + ".join(f"{1e3 * x:.2f}" for x in task["ours"][str(worlds(task))]["phases"])


_TABLES: dict[str, dict[str, Cell]] = {
    "Millions of env steps per second": {
        "`step`, N=4,096": lambda t: millions(t["ours"]["4096"]["step"]),
        "the same with `action_space.sample()`": lambda t: millions(t["ours"]["4096"]["sample"]),
        "`step`, best N": _at_best("step"),
        "`step_resident`, N=4,096": lambda t: millions(t["ours"]["4096"]["resident"]),
        "`step_resident`, best N": _at_best("resident"),
        "trained gait: `step`, N=4,096": lambda t: millions(t["policy"]["4096"]["step"]),
        "trained gait: `step_resident`, N=32,768": lambda t: millions(t["policy"]["32768"]["resident"]),
        "MJX, resident": lambda t: millions(t["mjx"]["rate"]),
        "`mujoco.rollout`": lambda t: millions(t["rollout"]),
        "EnvPool": lambda t: millions(_fastest(t, "envpool")),
        "`SyncVectorEnv`": lambda t: millions(_fastest(t, "sync")),
    },
    "Ratios, each at its best N": {
        "`step_resident` to MJX": lambda t: f"{_best(t, 'resident')[0] / t['mjx']['rate']:.0f}",
        "`step` to `mujoco.rollout`": lambda t: f"{_best(t, 'step')[0] / t['rollout']:.3g}",
        "`step` to EnvPool": lambda t: f"{_best(t, 'step')[0] / _fastest(t, 'envpool'):.3g}",
    },
    "Latency, start-up and memory": {
        "`step` at N=256, ms": lambda t: f"{256e3 / t['ours']['256']['step']:.2f}",
        "`SyncVectorEnv` wins below N =": _crossover,
        "send + wait + read at N=4,096, ms": _phases(lambda _: 4096),
        "the same at the best N": _phases(lambda t: _best(t, "step")[1]),
        "opening the device, s": lambda t: f"{t['startup']['device']:.1f}",
        "from there to the first step, cold, s": lambda t: f"{t['startup']['cold']:.1f}",
        "the same, warm": lambda t: f"{t['startup']['warm']:.1f}",
        "building and seeding 65,536 worlds, s": lambda t: f"{t['build']:.2f}",
        "MJX compiling, s": lambda t: f"{t['mjx']['compile']:.0f}",
        "GPU memory per world, KiB": lambda t: f"{t['ours']['4096']['bytes_per_world'] / 1024:.1f}",
    },
}


def tables(tasks: dict[str, Task]) -> str:
    def cell(show: Cell, task: Task) -> str:
        try:
            return show(task)
        except (KeyError, ValueError):  # Not measured.
            return ""

    found = []
    for title, shown in _TABLES.items():
        rows = [[name, *(cell(show, task) for task in tasks.values())] for name, show in shown.items()]
        found.append(table([title, *map(_label, tasks)], [row for row in rows if any(row[1:])]))
    return "\n\n".join(found)


def plot(tasks: dict[str, Task], machine: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.8), layout="constrained")
    figure.suptitle(machine, fontsize="medium")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, way, title in zip(panels, ("step", "resident"), ("step", "step_resident"), strict=True):
        for name, task in tasks.items():
            points = task["ours"]
            axes.loglog(list(map(int, points)), [point[way] for point in points.values()], ".-", label=_label(name))
        axes.set(title=title, xlabel="worlds")
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("env steps per second")
    panels[0].legend()
    figure.savefig(path, dpi=100)


def _label(name: str) -> str:
    return Path(name).stem.removesuffix("-v5")
