"""Unitree's Go1 follows a velocity: phyz-env train scripts/examples/robots/go1.py:Go1Flat"""

from typing import Any

import menagerie
import mujoco

from phyz_env.tasks import tiled_terrain
from phyz_env.tasks.rough import FollowVelocityOnTerrain
from phyz_env.tasks.velocity import FollowVelocity

LEGS = ("FR", "FL", "RR", "RL")
TILES: dict[str, Any] = {"tile_size": 6, "resolution": 0.05, "platform": 1.6, "step_width": 0.3, "roughness": 0.06}


def go1() -> Any:
    """Menagerie's model with the soft servos, the time step and the plain friction that are usual for learning."""
    spec = menagerie.read("unitree_go1/scene.xml")
    spec.option.timestep, spec.option.cone, spec.option.impratio = 0.004, mujoco.mjtCone.mjCONE_PYRAMIDAL, 1
    for actuator in spec.actuators:
        actuator.gainprm[0], actuator.biasprm[1] = 35, -35
        joint = spec.joint(actuator.target)
        joint.damping[0], joint.frictionloss = 0.5, 0
    for leg in LEGS:
        spec.geom(leg).condim, spec.geom(leg).solimp[:3] = 3, (0.9, 0.95, 0.023)
    # The feet collide, with the lower capsule of each thigh and calf, and the trunk's box.
    trunk = next(geom for geom in spec.body("trunk").geoms if geom.type == mujoco.mjtGeom.mjGEOM_BOX)
    for geom in spec.geoms:
        geom.contype = geom is trunk or geom.classname.name in ("thigh3", "calf2", "foot")
        geom.conaffinity, geom.margin = geom.name == "floor", 0
    return spec


class Go1Flat(FollowVelocity):
    xml_file = go1()
    keyframe = "home"
    frame_skip = 5

    base_body = "trunk"
    foot_geoms = LEGS
    kneel_bodies = tuple(f"{leg}_thigh" for leg in LEGS)
    pose_weights = (1.0, 0.5, 0.2) * 4
    gait_phases = (0.0, 0.5, 0.5, 0.0)  # a trot
    gait_seconds = 0.5
    swing_heights = (0.023, 0.1)
    term_weights = {
        **{"track_speed": 1.5, "track_closely": 0.5, "track_turn": 0.75, "pose": 0.3, "gait": 0.5, "clearance": -1.5},
        **{"bounce": -0.5, "sway": -0.05, "tilt": -5.0, "slip": -0.1, "torque": -1e-4, "action_rate": -0.02},
        **{"fidget": -0.01, "kneel": -0.5, "alive": 0.75},
    }
    train_settings = {**FollowVelocity.train_settings, "std": 0.35, "final_std": 0.12}
    action_scale = 0.8


class Go1Rough(FollowVelocityOnTerrain, Go1Flat):
    terrain = tiled_terrain(["stairs_up", "stairs", "stairs_up", "rough", "slope_up"], 7, border=8, **TILES)
    xml_file = terrain.add_to(go1())
    swing_heights = (0.023, 0.13)
    term_weights = {**Go1Flat.term_weights, "tilt": -2.0, "gait": 0.75, "speed_error": -0.75, "alive": 1.5}
    train_settings = {**Go1Flat.train_settings, "gamma": 0.98, "seconds": 280}


class Go1Stairs(Go1Rough):
    """A test for that policy: out of a pit, up seven steps of 10 cm."""

    id = "Go1Rough"
    terrain = tiled_terrain(["stairs_up"], 1, step_height=0.1, border=12, **TILES)
    xml_file = terrain.add_to(go1())
    command_low = command_high = (0.6, 0.0, 0.0)
