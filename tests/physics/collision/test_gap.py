"""Contacts within a gap do not push, but they are among those from which MuJoCo chooses four."""

import mujoco
import numpy as np
from physics.parity import assert_states_step_alike


def test_two_nuts_meet_nearly_face_to_face():
    spec, rng, count = mujoco.MjSpec(), np.random.default_rng(0), 600
    angles = np.arange(9) * 2 * np.pi / 9 + rng.uniform(-0.1, 0.1, 9)
    corners = [[0.07 * np.cos(angle), 0.06 * np.sin(angle), height] for angle in angles for height in (-0.02, 0.02)]
    spec.add_mesh(name="nut", uservert=np.ravel(corners))
    loose = spec.worldbody.add_body()
    loose.add_freejoint()
    for body in (spec.worldbody, loose):
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="nut", gap=0.004)
    states = np.zeros((count, 13))
    states[:, :3] = rng.uniform(-0.02, 0.02, (count, 3)) * [1, 1, 0] + [0, 0, 0.04]
    turns = rng.normal(size=(count, 4)) * [0, 0.01, 0.01, 0.5] + [1, 0, 0, 0]
    states[:, 3:7] = turns / np.linalg.norm(turns, axis=1, keepdims=True)
    assert_states_step_alike(spec.compile(), np.float32(states))
