"""The three robot tasks, set up for models that are small enough to compile quickly."""

import numpy as np

from phyz_env.tasks import tiled_terrain
from phyz_env.tasks.lift import LiftObject
from phyz_env.tasks.rough import FollowVelocityOnTerrain
from phyz_env.tasks.tracking import TrackMotion
from phyz_env.tasks.velocity import FollowVelocity

BIPED = """<mujoco><compiler angle="radian"/><option timestep="0.005"/>
  <default><geom contype="0" conaffinity="0"/><joint axis="0 1 0" damping="0.3" armature="0.01"/></default>
  <worldbody><geom type="plane" size="0 0 1" conaffinity="1"/>
    <body name="hips"><freejoint/><geom size="0.05" mass="1" contype="1"/>
      <body name="left" pos="0 0.1 0"><joint name="left"/>
        <geom name="left" pos="0 0 -0.2" size="0.03" contype="1"/></body>
      <body name="right" pos="0 -0.1 0"><joint name="right"/><geom pos="0 0 -0.2" size="0.03" contype="1"/></body>
  </body></worldbody>
  <actuator><position joint="left" kp="10"/><position joint="right" kp="10"/></actuator>
  <keyframe><key name="apart" qpos="0 0 0.22 1 0 0 0 0.3 -0.3"/></keyframe></mujoco>"""

GANTRY = """<mujoco><option timestep="0.005"/>
  <default><geom size="0.01" mass="0.1"/><joint type="slide" damping="20" armature="1"/><position kp="400"/></default>
  <worldbody><geom type="plane" size="0 0 1"/>
    <body name="hand" pos="0 0 0.1" gravcomp="1">
      <joint name="x" axis="1 0 0"/><joint name="z" axis="0 0 1"/><geom contype="0" conaffinity="0"/><site name="grip"/>
      <body name="thumb" pos="0 -0.03 0" gravcomp="1"><geom type="box" size="0.02 0.01 0.015"/></body>
      <body name="finger" pos="0 0.02 0" gravcomp="1"><joint name="open" axis="0 1 0"/>
        <geom type="box" size="0.02 0.01 0.015"/></body></body>
    <body name="ball" pos="0 0 0.02"><freejoint/><geom size="0.02" mass="0.02"/></body>
    <body name="marker" mocap="true"/></worldbody>
  <contact><exclude body1="thumb" body2="finger"/></contact>
  <actuator><position joint="x" ctrlrange="-1 1"/><position joint="z" ctrlrange="-0.2 0.5"/>
    <position joint="open" ctrlrange="0 0.03"/></actuator></mujoco>"""

TERMS = "track_speed track_closely track_turn pose air_time bounce sway tilt slip torque action_rate fidget kneel alive"


class Walk(FollowVelocity):
    xml_file = BIPED
    keyframe = "apart"
    frame_skip = 4
    base_body = "hips"
    foot_geoms, foot_bodies, kneel_bodies = ("left",), ("right",), ("right",)
    gait_phases, gait_seconds, swing_heights = (0.0, 0.5), 0.25, (0.03, 0.08)
    term_weights = dict.fromkeys(
        [*TERMS.split(), "gait", "clearance", "track_mean_turn", "speed_error", "crowding"], 0.1
    )
    foot_gap = 0.4
    action_scale = (0.5, 0.25)


class Climb(FollowVelocityOnTerrain, Walk):
    terrain = tiled_terrain(["stairs_up", "slope"], 3, tile_size=2, platform=1, step_width=0.25, border=1)
    xml_file = terrain.add_to(BIPED)
    env_keywords = {}
    scan_points = np.array([[0.0, 0.0], [0.9, 0.0]])


def tumble(time):
    """A pose of the biped in flight, turning about its own x axis at 2 rad/s from a heading of 90°."""
    turn = np.sqrt(0.5) * np.array([np.cos(time), np.sin(time), np.sin(time), np.cos(time)])
    return np.array([0.5 * time, 0, 1, *turn, 0.3 * time, -0.1 * time])


class Track(TrackMotion):
    xml_file = BIPED
    frame_skip = 4
    clip = np.array([tumble(0.02 * k) for k in range(30)])


class Lift(LiftObject):
    xml_file = GANTRY
    frame_skip = 4
    object_body, grip_site, finger_bodies, marker_body = "ball", "grip", ("thumb", "finger"), "marker"
    object_low, object_high = (-0.1, 0.0), (0.1, 0.0)
    target_low, target_high = (-0.1, 0.0, 0.2), (0.1, 0.0, 0.3)
    joint_speed, most_lead = 0.5, 0.05
