"""Starts or resumes a run, with torch loading beside the kernels' compile, and stops it cleanly on a signal."""

import importlib.util
import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from phyz_env._files import checked_path, writing
from phyz_env._gpu.device import resolve_device
from phyz_env._tasks.resolve import find_task
from phyz_env._train.saved import Progress, SavedRun
from phyz_env._train.session import Session
from phyz_env._train.settings import Settings, file_stem, new_settings, resumed_settings

_STOPPING = b"\nphyz-env: saving the run, and evaluating its policy. Another Ctrl-C stops at once.\n"


def train(given: Mapping[str, Any], folder: Path, *, resume: bool, gpu: str | None) -> None:
    """`given` has the settings that the user chose, and always `task` and `set`."""
    began, stem = time.monotonic(), checked_path(folder) / file_stem(given["task"])
    for package in ("torch", "matplotlib"):
        if importlib.util.find_spec(package) is None:
            raise ModuleNotFoundError(f"training needs {package}: install phyz-env with its extra [train]")
    find_task(given["task"])
    saved = SavedRun.read(Path(f"{stem}.resume.npz")) if resume else None
    if saved:
        settings = resumed_settings(given, saved.settings)
        if settings.target != saved.settings.target:
            saved.progress.seconds_to_target = None
        if advice := _why_ended(settings, saved):
            print(f"The run has ended. To train on, pass {advice}.")
            return
    with writing(stem.parent):
        stem.parent.mkdir(parents=True, exist_ok=True)

    with ExitStack() as cleanup:
        loading = cleanup.enter_context(ThreadPoolExecutor(1, "phyz-env-torch")).submit(_load_torch)
        is_software = resolve_device(gpu).info.is_software
        if not saved:
            settings = new_settings(given, is_software)
        session = Session(settings, saved.progress if saved else Progress(), stem, began)
        session.count("open_device", time.monotonic() - began)
        session.open(saved, gpu, cleanup)
        with session.timed("wait_for_torch"):
            for phase, seconds in loading.result().items():
                session.count(phase, seconds)
        from phyz_env._train.trainer import Trainer

        with session.timed("build_learner"):
            trainer = Trainer(session, cleanup)
        with _deferred_signals() as received:
            trainer.train(lambda: bool(received))
    print(_summary(session, stopped=bool(received)), flush=True)
    if received:
        signal.raise_signal(received[0])


def _load_torch() -> dict[str, float]:
    began = time.monotonic()
    from phyz_env._train import trainer  # noqa: F401
    from phyz_env._train.ppo import best_device, rehearse, tensor_cores

    imported = time.monotonic()
    if (device := best_device()) == "cuda":
        with tensor_cores(device):
            rehearse(device)
    return {"import_torch": imported - began, "start_cuda": time.monotonic() - imported}


def _why_ended(settings: Settings, saved: SavedRun) -> str:
    """What would let the run go on, or "" if it can. One whose last evaluation was cut short always can."""
    progress = saved.progress
    if settings.stop_at_target and progress.seconds_to_target is not None:
        return "--no-stop-at-target, or a higher --target"
    if not progress.curve or progress.curve[-1]["update"] != progress.update:
        return ""
    if progress.update >= settings.updates:
        return f"--updates above {progress.update}"
    spent = saved.settings.seconds if progress.out_of_time else progress.seconds
    return f"--seconds above {spent:.0f}" if settings.seconds <= spent else ""


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Gives a list that takes the first SIGINT or SIGTERM. A second one has its usual effect."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = {
        number: handler for number in numbers if (handler := signal.getsignal(number)) not in (None, signal.SIG_IGN)
    }

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def note(number: int, _frame: Any) -> None:
        received.append(number)
        restore()
        with suppress(OSError):
            os.write(2, _STOPPING)  # The progress bar may be in the middle of a write to sys.stderr.

    try:
        for number in usual:
            signal.signal(number, note)
        yield received
    finally:
        restore()


def _summary(session: Session, *, stopped: bool) -> str:
    target, progress = session.settings.target, session.progress
    lines = [f"Saved {session.path('.npz')}, with the mean return {progress.best_return:.1f}."]
    if target is not None:
        reached = progress.seconds_to_target
        lines.append(
            f"The target {target:g} was {'not reached' if reached is None else f'reached in {reached:.1f} s'}."
        )
    return "\n".join(lines + ["The same command with --resume goes on from here."] * stopped)
