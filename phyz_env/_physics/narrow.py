"""Which function of shaders/physics finds the contacts of two geoms."""

from typing import Any

from phyz_env._physics.model import CAPSULE, CYLINDER, PLANE, SPHERE

PLANE_CAPSULE, CAPSULE_CAPSULE, PLANE_CYLINDER, CAPSULE_CYLINDER = range(4)  # as in collide.wgsl

# By the two geom types: the function that finds the contacts, and the most that it finds.
NARROW_PHASES = {
    (PLANE, SPHERE): (PLANE_CAPSULE, 1),
    (PLANE, CAPSULE): (PLANE_CAPSULE, 2),
    (PLANE, CYLINDER): (PLANE_CYLINDER, 4),
    (SPHERE, SPHERE): (CAPSULE_CAPSULE, 1),
    (SPHERE, CAPSULE): (CAPSULE_CAPSULE, 1),
    (SPHERE, CYLINDER): (CAPSULE_CYLINDER, 1),
    (CAPSULE, CAPSULE): (CAPSULE_CAPSULE, 2),
    (CAPSULE, CYLINDER): (CAPSULE_CYLINDER, 4),
}


def narrow_phase(m: Any, a: int, b: int) -> tuple[int, int]:
    """The function for two geoms in MuJoCo's order, and the most contacts that it finds."""
    return NARROW_PHASES[m.geom_type[a], m.geom_type[b]]
