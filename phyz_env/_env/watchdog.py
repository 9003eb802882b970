"""Sizes submissions for a desktop's watchdog, which resets a GPU that spends about two seconds on one.

The cost of one evaluation of the dynamics is taken to be the cube of the degrees of freedom, which ranks Gymnasium's
tasks to within a factor of about two. An H100 gets through 1e12 or more of that in a second.
"""

from collections.abc import Callable

from phyz_env._gpu import runtime
from phyz_env._gpu.device import Device
from phyz_env._physics.model import RK4, Model

_COST_PER_WORLD = 1 << 20  # in one dispatch. However few the worlds, each takes its substeps in turn.
_MOST_EVALUATIONS = 512
_SAFE_COST = 1 << 31  # of all worlds in one submission: 0.2 s on a GPU with a hundredth of an H100's speed
_LEAST_DOFS = 6
# What a measured submission may take. It is measured at the start of an episode, and contacts can cost far more later.
_SECONDS, _MOST_SECONDS = 0.05, 0.4


def substeps_per_dispatch(device: Device, model: Model, frame_skip: int) -> int:
    """This chooses the kernel, and with it the bits, so it depends neither on a clock nor on the number of worlds."""
    if runtime.loop_cap(device) is not None:
        return 1
    if not runtime.has_watchdog(device):
        return frame_skip
    most = min(_COST_PER_WORLD // _cost(model), _MOST_EVALUATIONS // _stages(model))
    return max(1, min(most, frame_skip))


def needs_split_kernel(device: Device, model: Model, frame_skip: int) -> bool:
    return runtime.loop_cap(device) is not None or substeps_per_dispatch(device, model, frame_skip) < frame_skip


def safe_worlds(model: Model, substeps: int) -> int:
    """So many may share a submission on any GPU, without a measurement."""
    return _SAFE_COST // (_cost(model) * substeps)


def measured_worlds(seconds_for: Callable[[int], float], safe: int, count: int) -> int:
    """How many of `count` worlds may share a submission on this GPU, given a way to time the step of some."""
    size, seconds = safe, seconds_for(safe)
    # Where the first are slow already, they may be waiting on latency, and then more cost no more.
    allowed = max(_SECONDS, min(4 * seconds, _MOST_SECONDS))
    while True:
        larger = int(size * allowed / max(seconds, 1e-6))
        if larger >= count or larger < 2 * size:
            return min(max(larger, safe), count)
        size, seconds = larger, seconds_for(larger)


def _stages(model: Model) -> int:
    return 4 if model.integrator == RK4 else 1


def _cost(model: Model) -> int:
    """Of one substep of one world."""
    return int(_stages(model) * max(model.nv, _LEAST_DOFS) ** 3)
