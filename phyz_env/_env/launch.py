"""How an env's worlds are shared out among workgroups, dispatches and downloads."""

from phyz_env._gpu import runtime
from phyz_env._gpu.device import Device
from phyz_env._program.program import Program

_FEW_WORLDS = 6144  # Up to here, small workgroups win by reaching more of a large GPU's multiprocessors.
_WAVE = 32_768  # worlds that such a GPU runs at once
_PART_BYTES = 12 << 20  # of observations: less is not worth a download of its own
_SCRATCH_BYTES = 2 << 30
_GRAIN = 256  # A range of worlds starts at a multiple of this, where both a binding and a workgroup may.


def lockstep(layout: object, device: Device, count: int) -> bool | None:
    """What the keyword `layout` comes to. None leaves it to the size of the model."""
    if layout not in ("auto", "free", "lockstep"):
        raise ValueError(f"layout must be 'auto', 'free' or 'lockstep', got {layout!r}")
    if layout == "auto" and count > _FEW_WORLDS and not device.info.is_software:
        return None
    return layout == "lockstep"


def whole_groups(count: int) -> int:
    """Rounds a number of worlds up to where a range may start."""
    return max(1, -(-count // _GRAIN)) * _GRAIN


def worlds_per_dispatch(device: Device, program: Program, count: int) -> int:
    """All of them, unless they need more scratch memory than one buffer should hold."""
    room = min(_SCRATCH_BYTES, runtime.largest_binding(device))
    most = room // (4 * program.scratch_words) if program.scratch_words else count + _GRAIN
    return min(whole_groups(count), max(1, most // _GRAIN) * _GRAIN)


def worlds_per_download(device: Device, program: Program, count: int) -> int:
    if device.info.is_software:
        return count
    width = sum(program.results[name].width for name in program.observations.values())
    return -(-_PART_BYTES // (4 * max(1, width) * _WAVE)) * _WAVE


def ranges(worlds: range, size: int) -> list[range]:
    return [worlds[first : first + size] for first in range(0, len(worlds), size)]
