"""A world's potential and kinetic energy, as MuJoCo counts them."""

from phyz_env._physics.smooth.coefficients import joint_armature
from phyz_env._physics.smooth.frames import INERTIAL, Objects
from phyz_env._physics.smooth.passive import spring_energy
from phyz_env._physics.smooth.rne import link_inertias
from phyz_env._physics.smooth.tendon_inertia import added_inertia
from phyz_env._trace.graph import Scalar
from phyz_env._trace.ops import dot


def potential_energy(objects: Objects) -> Scalar:
    m = objects.model
    centres = (objects.point(*objects.find(INERTIAL, body)[:2]) for body in range(1, m.nbody))
    return spring_energy(objects.kinematics) - dot(m.body_mass[1:], (dot(centre, m.gravity) for centre in centres))


def kinetic_energy(objects: Objects) -> Scalar:
    kinematics, v = objects.kinematics, objects.v
    rates = kinematics.to_links(v)
    motions = kinematics.motions(rates)
    of_links = sum(motions[j] @ inertia @ motions[j] for j, inertia in enumerate(link_inertias(kinematics.skeleton)))
    return (of_links + dot(v * v, joint_armature(objects.model)) + rates @ added_inertia(kinematics) @ rates) * 0.5
