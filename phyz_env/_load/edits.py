"""Adds what a robot's file often leaves out: a free base, a floor, and something to drive its joints."""

from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from phyz_env._load.self_collision import separate_links, separate_trees
from phyz_env._load.urdf.inertia import mend_inertias
from phyz_env._load.urdf.spec import compiled_with_links, join_records, link_names
from phyz_env._physics.model import FREE, HINGE, SLIDE

_CLEARANCE = 1e-3  # metres between a floating robot and the ground at the start


@dataclass(frozen=True)
class ModelEdits:
    floating_base: bool = False
    ground: bool = False
    drives: str | None = None  # "motors" or "servos"
    stiffness: tuple[float, ...] = ()  # of the servos: one for all, or one for each
    damping: tuple[float, ...] = ()
    self_collision: bool = True

    def compile(self, spec: Any, changes: list[str]) -> Any:
        """Edits an `MjSpec` in place, and gives its `MjModel`. Appends to `changes` what it had to mend."""
        robots = join_records(spec)
        if self.floating_base:
            changes += mend_inertias(spec, link_names(spec), free_root=True)
            _free_base(spec)
        if self.drives:
            self._add_drives(spec)
        if self.ground:
            plane = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), pos=(0, 0, 0))
            plane.contype = plane.conaffinity = 2**31 - 1
            plane.condim, plane.quat = 3, (1, 0, 0, 0)
            _add_scenery(spec, plane)
        if robots:
            separate_links(spec, compiled_with_links(spec), robots, self_collision=self.self_collision)
        if not (self.self_collision or (robots and spec.compiler.fusestatic)):
            separate_trees(spec)
        model = spec.compile()
        if self.ground and self.floating_base:
            _stand(model, plane.id)
        return model

    def _add_drives(self, spec: Any) -> None:
        if spec.actuators:
            raise ValueError(f"actuation={self.drives!r} is for a model without actuators, and this has its own")
        for k, joint in enumerate(spec.joints):
            joint.name = joint.name or f"joint #{k}"
        m = spec.copy().compile()
        mimics = m.eq_obj1id[m.eq_type == mujoco.mjtEq.mjEQ_JOINT]
        joints = [j for j in range(m.njnt) if m.jnt_type[j] in (SLIDE, HINGE) and j not in mimics]
        names = [m.joint(j).name for j in joints]
        if self.drives == "servos":
            if not {len(self.stiffness), len(self.damping)} <= {1, len(joints)}:
                raise ValueError(f"servo_gains needs one value for all joints, or one for each of {names}")
            stiffness, damping = (np.broadcast_to(gains, len(joints)) for gains in (self.stiffness, self.damping))
            if spec.option.integrator == mujoco.mjtIntegrator.mjINT_EULER:  # Euler's servo damping is explicit.
                spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        for k, (j, name) in enumerate(zip(joints, names, strict=True)):
            drive = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            drive.gear, drive.forcelimited = (1, 0, 0, 0, 0, 0), False
            drive.set_to_motor()
            drive.ctrllimited, drive.ctrlrange = bool(m.jnt_actfrclimited[j]), m.jnt_actfrcrange[j]
            if self.drives == "servos":
                drive.set_to_position(kp=stiffness[k], kv=damping[k])
                drive.ctrllimited, drive.ctrlrange = bool(m.jnt_limited[j]), m.jnt_range[j]


def _free_base(spec: Any) -> None:
    roots = spec.worldbody.bodies
    if len(roots) != 1:
        raise ValueError(f"floating_base needs one root body, but there are {len(roots)}")
    (root,) = roots
    if [joint.type for joint in root.joints] == [FREE]:
        return
    if root.joints:
        raise ValueError(f"floating_base needs a fixed root body, but {root.name!r} has a joint to the world")
    keys = [(key, list(key.qpos), list(key.qvel)) for key in spec.keys]
    for key, _, _ in keys:
        key.qpos, key.qvel = [], []
    root.add_freejoint()
    start = spec.copy().compile().qpos0[:7].tolist() if keys else []
    for key, q, v in keys:
        key.qpos, key.qvel = q and start + q, v and [0.0] * 6 + v


def _add_scenery(spec: Any, ground: Any) -> None:
    """Adds a checkerboard to the ground, so that motion shows, and a sky and a light unless the model has its own."""
    kinds, patterns, name = mujoco.mjtTexture, mujoco.mjtBuiltin, "phyz-env ground"
    if not any(texture.type == kinds.mjTEXTURE_SKYBOX for texture in spec.textures):
        sky = spec.add_texture(type=kinds.mjTEXTURE_SKYBOX, builtin=patterns.mjBUILTIN_GRADIENT, width=64, height=64)
        sky.rgb1, sky.rgb2 = (0.45, 0.6, 0.8), (0.9, 0.93, 0.96)
    if not spec.lights:
        spec.worldbody.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, pos=(1, -2, 3), dir=(-0.3, 0.6, -1))
    if not spec.material(name):
        checks = spec.add_texture(name=name, type=kinds.mjTEXTURE_2D, builtin=patterns.mjBUILTIN_CHECKER)
        checks.width, checks.height, checks.rgb1, checks.rgb2 = 128, 128, (0.82, 0.84, 0.86), (0.68, 0.71, 0.75)
        material = spec.add_material(name=name, texrepeat=(2, 2), texuniform=True, specular=0)
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    ground.material, ground.rgba, ground.group = name, (1, 1, 1, 1), 0


def _stand(m: Any, plane: int) -> None:
    """Raises the base, in `qpos0` and in each keyframe, until nothing is in the ground."""
    d = mujoco.MjData(m)
    geoms = np.flatnonzero((m.geom_contype | m.geom_conaffinity).astype(bool) & (m.geom_bodyid > 0))
    for q in (*m.key_qpos, m.qpos0):
        d.qpos = q
        mujoco.mj_kinematics(m, d)
        lowest = min((mujoco.mj_geomDistance(m, d, plane, geom, 1.0, None) for geom in geoms), default=1.0)
        q[2] += max(_CLEARANCE - lowest, 0.0)
    m.body_pos[1, 2] = m.qpos_spring[2] = m.qpos0[2]
    mujoco.mj_setConst(m, d)
