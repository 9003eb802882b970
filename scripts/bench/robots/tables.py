"""Turns the figures of the robot benchmark into ratios and Markdown tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..report import millions, table

Run = dict[str, Any]  # One simulator on one scene: "device", "cold_start_s", "sizes" and, if it failed, "error".
Scene = dict[str, Any]  # "nv", "runs" by simulator, and "ratios"


def is_ours(label: str) -> bool:
    return label.startswith("phyz")


def ratios(runs: Mapping[str, Run]) -> dict[str, dict[int, float]]:
    """Each of our rates over each peer's, at the sizes that both reached."""
    return {
        f"{ours} to {peer}": {
            worlds: point["steps_per_second"] / runs[peer]["sizes"][worlds]["steps_per_second"]
            for worlds, point in runs[ours]["sizes"].items()
            if worlds in runs[peer]["sizes"]
        }
        for ours in runs
        for peer in runs
        if is_ours(ours) and not is_ours(peer)
    }


def tables(scenes: Mapping[str, Scene], sizes: Sequence[int]) -> str:
    def by_size(values: Mapping[int, Any], show: Callable[[Any], str]) -> str:
        return " / ".join(show(values[worlds]) if worlds in values else "-" for worlds in sizes)

    def speeds(scene: Scene) -> list[str]:
        rates = [by_size(run["sizes"], lambda p: millions(p["steps_per_second"])) for run in scene["runs"].values()]
        return [scene["nv"], *rates, *(by_size(each, "{:.3g}".format) for each in scene["ratios"].values())]

    def checks(scene: Scene) -> list[str]:
        runs = scene["runs"].values()
        starts = [f"{run['cold_start_s']:.1f}" if "cold_start_s" in run else "-" for run in runs]
        smallest = [run["sizes"].get(sizes[0]) for run in runs]
        return [*starts, *(f"{point['mean_abs_qpos']:.4f}" if point else "-" for point in smallest)]

    first = next(iter(scenes.values()))
    labels = list(first["runs"])
    errors = [
        f"{name}, {label}: {run['error']}"
        for name, scene in scenes.items()
        for label, run in scene["runs"].items()
        if "error" in run
    ]
    parts = [
        f"Millions of physics steps per second, and their ratios, at N = {' / '.join(f'{n:,}' for n in sizes)}:",
        table(["Scene", "nv", *labels, *first["ratios"]], [[name, *speeds(scene)] for name, scene in scenes.items()]),
        f"Seconds to the first step, and the mean |qpos| after an episode, which should agree, at N = {sizes[0]:,}:",
        table(
            ["Scene", *(f"{what}: {label}" for what in ("Start", "qpos") for label in labels)],
            [[name, *checks(scene)] for name, scene in scenes.items()],
        ),
        *errors,
    ]
    return "\n\n".join(parts)
