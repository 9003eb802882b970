"""Small models written for one test each, and MuJoCo's answer for a model without a task."""

import mujoco
import numpy as np

PLANE = '<geom type="plane" size="5 5 0.1"/>'


def write_model(folder, world, rest="", options='timestep="0.002"'):
    path = folder / "model.xml"
    path.write_text(f"<mujoco><option {options}/><worldbody>{world}</worldbody>{rest}</mujoco>")
    return path


def mujoco_step(path, observations, actions, frame_skip, field="ctrl"):
    """The observations after one step from the given ones, with the actions written to a field of `MjData`."""
    model, results = mujoco.MjModel.from_xml_path(str(path)), []
    for observation, action in zip(observations, actions, strict=True):
        data = mujoco.MjData(model)
        data.qpos, data.qvel = np.split(observation, [model.nq])
        getattr(data, field)[:] = action
        mujoco.mj_step(model, data, frame_skip)
        results.append(np.concatenate([data.qpos, data.qvel]))
    return np.array(results, observations.dtype)
