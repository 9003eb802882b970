"""Where a kernel's table has its hulls. The convex search holds a vertex's address as a float32, so it must be low."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from phyz_env._physics.collision.mesh import Hull, add_hull
from phyz_env._trace.graph import Trace

CUBE_KEY, PRISM_KEY = -1, -2  # in place of a mesh's index
_EXACT = 1 << 24


class _Hulls(NamedTuple):
    at_front: dict[int, int]  # addresses
    appended: dict[int, Hull]
    ends: list[int]  # of those


_of_trace: WeakKeyDictionary[Trace, _Hulls] = WeakKeyDictionary()


def _hulls(trace: Trace) -> _Hulls:
    return _of_trace.setdefault(trace, _Hulls({}, {}, []))


def hull_address(trace: Trace, key: int, hull: Hull) -> int:
    """Appends the hull to the table, unless it is at its front."""
    hulls = _hulls(trace)
    if key in hulls.at_front:
        return hulls.at_front[key]
    address, hulls.appended[key] = add_hull(trace.table, hull), hull
    hulls.ends.append(len(trace.table))
    return address


def hulls_out_of_reach(trace: Trace) -> dict[int, Hull]:
    """All that were appended, if any lies too far on, as behind the triangles that a task's rays see."""
    hulls = _hulls(trace)
    return hulls.appended if max(hulls.ends, default=0) > _EXACT else {}


def put_at_front(trace: Trace, hulls: dict[int, Hull]) -> None:
    """Before anything is traced."""
    _hulls(trace).at_front.update((key, add_hull(trace.table, hull)) for key, hull in hulls.items())
    if len(trace.table) > _EXACT:
        count = sum(len(hull.points) for hull in hulls.values())
        raise ValueError(f"the hulls that collide or that sensors measure have {count} vertices, which is too many")
