"""Runs a measurement in a process of its own, so that it starts cold and a crash ends only that measurement."""

import multiprocessing
import os
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

_SPAWN = multiprocessing.get_context("spawn")


class WorkerError(Exception):
    """The measurement raised, its process died, or its time ran out."""


def caches_in(folder: str | Path) -> dict[str, str]:
    """The variables that move the kernel caches of NVIDIA's drivers, of Mesa and of Warp."""
    names = ("__GL_SHADER_DISK_CACHE_PATH", "CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR", "WARP_CACHE_PATH")
    return dict.fromkeys(names, str(folder))


class Worker:
    """A generator in another process. It runs to its first `yield` at once, and further only when told to."""

    def __init__(self, work: Callable[[], Iterator[Any]], environment: Mapping[str, str]) -> None:
        self._pipe, theirs = _SPAWN.Pipe()
        # The child unpickles the work itself, since some libraries read their variables as they are imported.
        self._process = _SPAWN.Process(target=_serve, args=(theirs, pickle.dumps(work), dict(environment)), daemon=True)
        self._process.start()
        theirs.close()

    def result(self, timeout: float | None = None) -> Any:
        """Waits for the value that the generator is working on. Gives None if it has ended."""
        try:
            if not self._pipe.poll(timeout):
                raise WorkerError(f"no result in {timeout:g} s")
            value = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise WorkerError("the process died") from None
        if isinstance(value, WorkerError):
            raise value
        return value

    def go_on(self) -> None:
        """Lets the generator run to its next `yield`."""
        try:
            self._pipe.send(None)
        except ConnectionError:
            raise WorkerError("the process died") from None

    def resume(self, timeout: float | None = None) -> Any:
        self.go_on()
        return self.result(timeout)

    def wait(self, timeout: float | None = None) -> None:
        """Lets the process exit after its generator has ended. A driver may write its cache only then."""
        self._process.join(timeout)

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def result_with_caches(work: Callable[[], Iterator[Any]], folder: str | Path) -> Any:
    """The one value of `work`. Its kernels are in `folder` afterwards."""
    with closing(Worker(work, caches_in(folder))) as worker:
        value = worker.result()
        worker.resume()
        worker.wait()
        return value


def _serve(pipe: Connection, work: bytes, environment: dict[str, str]) -> None:
    os.environ.update(environment)
    try:
        for value in pickle.loads(work)():
            pipe.send(value)
            pipe.recv()
        pipe.send(None)
    except KeyboardInterrupt:
        pass  # The parent reports it.
    except Exception as error:
        pipe.send(WorkerError(" ".join(f"{type(error).__name__}: {error}".split())))
