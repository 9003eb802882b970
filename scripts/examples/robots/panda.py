"""Franka's Panda lifts a cube: phyz-env train scripts/examples/robots/panda.py:PandaLift"""

import menagerie

from phyz_env.tasks.lift import LiftObject


class PandaLift(LiftObject):
    xml_file = menagerie.read("franka_emika_panda/mjx_single_cube.xml")
    keyframe = "home"
    frame_skip = 4

    object_body = "box"
    grip_site = "gripper"
    finger_bodies = ("left_finger", "right_finger")
    hand_bodies = ("hand",)
    marker_body = "mocap_target"
