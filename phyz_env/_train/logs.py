"""A run's curves: as TensorBoard's events while it goes on, and as a picture at its end."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from phyz_env._files import replacing

try:
    from torch.utils.tensorboard import SummaryWriter
except ImportError:
    SummaryWriter = None


class Events:
    """TensorBoard hides what an earlier run in the folder logged from `first_step` on."""

    def __init__(self, folder: Path, first_step: int) -> None:
        if SummaryWriter is None:
            warnings.warn("this run has no TensorBoard logs: install phyz-env with its extra [train]", stacklevel=1)
        self._writer = SummaryWriter and SummaryWriter(str(folder), purge_step=first_step, flush_secs=5)

    def add(self, group: str, values: Mapping[str, float], step: int) -> None:
        if self._writer:
            for name, value in values.items():
                self._writer.add_scalar(f"{group}/{name}", value, step)

    def close(self) -> None:
        if self._writer:
            self._writer.close()


def plot(record: Mapping[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure  # Its import would delay the start.

    seconds, mean, std = (
        np.array([row[key] for row in record["curve"]], float) for key in ("seconds", "return", "return_std")
    )
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(seconds, mean, marker=".")
    axes.fill_between(seconds, mean - std, mean + std, alpha=0.2)
    if record["settings"]["target"] is not None:
        axes.axhline(record["settings"]["target"], color="grey", linestyle="--")
    axes.set(xlabel="seconds", ylabel="return, mean ± deviation", xlim=(0, None))
    axes.set_title(f"{record['settings']['task']} on {record['adapter']}", fontsize="medium", parse_math=False)
    with replacing(path) as draft:
        figure.savefig(draft, format="png", dpi=120)
