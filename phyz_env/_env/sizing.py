"""Chooses how many worlds and substeps go into a workgroup, a dispatch, a submission and a download.

A desktop's watchdog resets a GPU that spends about two seconds on one submission. Apple's strikes after a few hundred
milliseconds, so there each budget below is divided by the watchdog's haste. The cost of one evaluation of the dynamics
is estimated as the cube of the degrees of freedom. That ranks Gymnasium's tasks to within a factor of about two. An
H100 does 1e12 or more such units in a second.
"""

from collections.abc import Callable

from phyz_env._gpu import runtime
from phyz_env._gpu.device import Device
from phyz_env._physics.model import RK4, Model
from phyz_env._program.program import Program

_WAVE = 32_768  # worlds that such a GPU runs at once
_PART_BYTES = 12 << 20  # The least size of observations that is worth a download of its own.
_SCRATCH_BYTES = 2 << 30
_GRAIN = 256  # A range of worlds starts at a multiple of this, which suits both bindings and workgroups.

_COST_PER_WORLD = 1 << 20  # in one dispatch. A world's substeps run in sequence, so fewer worlds do not help.
_MOST_EVALUATIONS = 512
_SAFE_COST = 1 << 31  # of all worlds in one submission: 0.2 s on a GPU with a hundredth of an H100's speed
_LEAST_DOFS = 6
_MOST_STEPS = 4  # of a rollout in one submission
# The time allowed for a measured submission. It is low because contacts later in an episode can cost far more.
_SECONDS, _MOST_SECONDS = 0.05, 0.4


def whole_groups(count: int) -> int:
    """Rounds a number of worlds up to a multiple of `_GRAIN`."""
    return max(1, -(-count // _GRAIN)) * _GRAIN


def worlds_per_dispatch(device: Device, program: Program, count: int, scratch_bytes: int | None = None) -> int:
    """All worlds, unless they need more scratch memory than one buffer should hold."""
    room = min(scratch_bytes or _SCRATCH_BYTES, runtime.largest_binding(device))
    if program.team:
        return min(count, max(1, room // (4 * max(program.scratch_words, *program.team.far_words))))
    most = room // (4 * program.scratch_words) if program.scratch_words else count + _GRAIN
    return min(whole_groups(count), max(1, most // _GRAIN) * _GRAIN)


def worlds_per_download(device: Device, program: Program, count: int) -> int:
    if device.info.is_software:
        return count
    width = sum(program.results[name].width for name in program.observations.values())
    return -(-_PART_BYTES // (4 * max(1, width) * _WAVE)) * _WAVE


def ranges(worlds: range, size: int) -> list[range]:
    return [worlds[first : first + size] for first in range(0, len(worlds), size)]


def substeps_per_dispatch(device: Device, model: Model, frame_skip: int) -> int:
    """Depends on neither a clock nor the number of worlds, because it selects the kernel and so the result's bits."""
    if runtime.loop_cap(device) is not None:
        return 1
    if not runtime.has_watchdog(device):
        return frame_skip
    most = min(_COST_PER_WORLD // _cost(model), _MOST_EVALUATIONS // _stages(model)) // runtime.watchdog_haste(device)
    return max(1, min(most, frame_skip))


def needs_split_kernel(device: Device, model: Model, frame_skip: int) -> bool:
    return runtime.loop_cap(device) is not None or substeps_per_dispatch(device, model, frame_skip) < frame_skip


def needs_split_settling(device: Device, model: Model, steps: int) -> bool:
    """Whether the steps of `world.settle` take several dispatches, which only the team engine can give them."""
    return steps > 0 and needs_split_kernel(device, model, steps + 1)


def safe_worlds(device: Device, model: Model, substeps: int) -> int:
    """How many worlds can share a submission on any GPU, without a measurement."""
    return _SAFE_COST // (_cost(model) * substeps * runtime.watchdog_haste(device))


def measured_worlds(seconds_for: Callable[[int], float], safe: int, count: int, haste: int = 1) -> int:
    """How many of `count` worlds may share a submission on this GPU, given a way to time the step of some."""
    size, seconds = safe, seconds_for(safe)
    # If the first run is already slow, it may be bound by latency. More worlds then take no longer.
    allowed = max(_SECONDS / haste, min(4 * seconds, _MOST_SECONDS / haste))
    while True:
        larger = int(size * allowed / max(seconds, 1e-6))
        if larger >= count or larger < 2 * size:
            return min(max(larger, safe), count)
        size, seconds = larger, seconds_for(larger)


def steps_per_submission(device: Device, model: Model, frame_skip: int, count: int) -> int:
    """How many steps of a rollout may share a submission."""
    if not runtime.has_watchdog(device):
        return _MOST_STEPS
    by_worlds = safe_worlds(device, model, frame_skip) // count
    return max(1, min(by_worlds, substeps_per_dispatch(device, model, _MOST_STEPS * frame_skip) // frame_skip))


def _stages(model: Model) -> int:
    return 4 if model.integrator == RK4 else 1


def _cost(model: Model) -> int:
    """The estimated cost of one substep of one world."""
    return int(_stages(model) * max(model.nv, _LEAST_DOFS) ** 3)
