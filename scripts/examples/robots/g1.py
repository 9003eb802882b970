"""Unitree's G1 follows a velocity or tracks a motion: phyz-env train scripts/examples/robots/g1.py:G1Flat

It falls less often if it trains with `--set command_seconds=2 --set push_seconds=3 --set push_speed=0.7`.
"""

from typing import Any

import menagerie
import numpy as np

from phyz_env.tasks import tiled_terrain
from phyz_env.tasks.rough import FollowVelocityOnTerrain
from phyz_env.tasks.tracking import TrackMotion
from phyz_env.tasks.velocity import FollowVelocity

SIDES = ("left", "right")
KINDS = ("stairs_up", "stairs", "rough", "slope_up")
GAINS = {"hip": (100, 2.5), "knee": (150, 4), "ankle": (40, 2), "waist": (150, 4)}
# A leg's joints are the hip's pitch, roll and yaw, the knee, and the ankle's pitch and roll. The waist has 3, an arm 7.
ACTION_SCALE = (0.6, 0.3, 0.3, 0.6, 0.7, 0.25) * 2 + (0.1,) * 3 + (0.15,) * 14
VARY = {
    "body_mass": {"names": ["pelvis", "torso_link"], "scale": (0.85, 1.15), "inertia": True},
    "pair_friction": {"names": "*_foot?_floor", "range": (0.5, 1.1), "shared": True},
    "actuator_kp": {"scale": (0.9, 1.1)},
}


def g1() -> Any:
    """Menagerie's model, with stiffer servos in the legs and the waist."""
    spec = menagerie.read("unitree_g1/scene_mjx.xml")
    for part, (kp, kd) in GAINS.items():
        for actuator in (each for each in spec.actuators if part in each.name):
            actuator.gainprm[0], actuator.biasprm[1:3] = kp, (-kp, -kd)
    return spec


class G1Flat(FollowVelocity):
    xml_file = g1()
    keyframe = "knees_bent"
    frame_skip = 5
    env_keywords = {"vary": VARY}

    base_body = "pelvis"
    foot_bodies = tuple(f"{side}_ankle_roll_link" for side in SIDES)
    fall_bodies = tuple(f"{side}_knee_link" for side in SIDES)
    foot_gap = 0.22  # A shin that brushes the other leg is a fall.
    pose_weights = (0.2, 2.0, 3.0, 0.2, 0.2, 1.0) * 2 + (4.0,) * 3 + (1.0,) * 14
    gait_phases = (0.0, 0.5)
    gait_seconds = 0.7
    swing_heights = (0.035, 0.115)
    term_weights = {
        **{"track_speed": 2.0, "track_closely": 0.75, "track_turn": 0.4, "track_mean_turn": 0.75},
        **{"bounce": -0.3, "sway": -0.05, "tilt": -3.0, "slip": -0.2, "torque": -1e-5, "action_rate": -0.01},
        **{"pose": 0.5, "gait": 1.0, "clearance": -2.0, "speed_error": -0.75, "crowding": -4.0, "alive": 1.25},
    }
    train_settings = {**FollowVelocity.train_settings, "gamma": 0.98, "std": 0.4, "final_std": 0.15, "seconds": 280}
    action_scale = ACTION_SCALE


class G1Rough(FollowVelocityOnTerrain, G1Flat):
    terrain = tiled_terrain(KINDS, 6, tile_size=6, step_height=0.1, slope=0.2, roughness=0.06, border=8)
    xml_file = terrain.add_to(g1())
    scan_points = np.mgrid[-0.3:0.7:11j, -0.3:0.3:5j].reshape(2, -1).T
    swing_heights = (0.035, 0.15)


class G1Track(TrackMotion):
    xml_file = g1()
    frame_skip = 5
    env_keywords = {"vary": VARY}
    train_settings = {**TrackMotion.train_settings, "eval_every": 100, "seconds": 280}
    action_scale = ACTION_SCALE
