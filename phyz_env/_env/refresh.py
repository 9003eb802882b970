"""Keeps the observations and the frames up to date when the worlds are changed between steps."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from phyz_env._assets import shader
from phyz_env._env.stepper import Stepper
from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Clear, Command, Copy
from phyz_env._gpu.tensor import Tensor
from phyz_env.compute._rows import Part, copy_rows


class Refresher:
    """`unfinished_step` is the core's method. Frames are not drawn again while a step's own have yet to be read."""

    def __init__(self, stepper: Stepper, unfinished_step: Callable[[], object]) -> None:
        self._stepper, self._unfinished_step = stepper, weakref.WeakMethod(unfinished_step)
        self._frames_are_due = False

    def after_upload(self, indices: Tensor | None) -> list[Command]:
        """Observes the given worlds, or all."""
        stepper = self._stepper
        if indices is None:
            return [stepper.observe_all, *self.after_restore()]
        requested, one = stepper.buffers.contents.parts["requested"], runtime.scratch(stepper.device, 1, np.uint32)
        one.write(np.ones(1, np.uint32))
        request = copy_rows(Part(one, 1, (0, 0)), requested, indices, gather=False, scatter=True)
        return [Clear(requested.tensor), request, stepper.observe_requested, *self.after_restore()]

    def after_restore(self) -> list[Command]:
        """Draws the frames, which neither a snapshot nor a checkpoint holds."""
        unfinished_step = self._unfinished_step()
        self._frames_are_due = bool(unfinished_step and unfinished_step())
        return [] if self._frames_are_due else [self._stepper.following]

    def after_wait(self) -> None:
        if self._frames_are_due:
            runtime.submit(self._stepper.device, self.after_restore())

    @contextmanager
    def around_change(self) -> Iterator[None]:
        """Observes before the block and after it, and renews only the entries that differ.

        The others keep what only a step can give them, such as contact forces. So to set a reward's weight, for
        instance, changes no bit of the observation.
        """
        stepper, device, buffers = self._stepper, self._stepper.device, self._stepper.buffers
        results = buffers.result_rows(range(buffers.final_rows.start), np.uint32)
        earlier, without_change = (runtime.scratch(device, results.shape, np.uint32) for _ in range(2))
        kernel = runtime.kernel(device, shader("env/keep_unchanged"), label="keep_unchanged")
        keep = kernel.bind(earlier, without_change, results, fold=True)
        trial = [Copy(results, earlier), stepper.observe_all, Copy(results, without_change), Copy(earlier, results)]
        runtime.submit(device, trial)
        yield
        runtime.submit(device, [stepper.observe_all, keep, *self.after_restore()])
