"""Changes below the spacing of float32 add up, as they do in MuJoCo's float64."""

import mujoco
import numpy as np
import pytest

from phyz_env import PhyzVectorEnv
from phyz_env._env import sizing
from phyz_env.tasks import Task

SLOW = """<mujoco><option gravity="0 0 0" integrator="{}"/><default><geom size=".4" contype="0"/></default><worldbody>
  <body><joint name="wheel"/><geom/></body>
  <body><joint range="-170 170"/><geom/></body>
  <body euler="20 -35 60"><joint type="ball"/><geom/></body>
</worldbody><actuator>
  <motor joint="wheel"/><general joint="wheel" dyntype="integrator" gainprm="0"/>
</actuator></mujoco>"""
VELOCITY, CONTROLS, ACT = np.float32([250, 3e-5, 1e-5, -2e-5, 2e-5]), np.float32([[0.05, 1e-4]]), 5.0
SUBSTEPS, STEPS = 50, 40


def started(integrator, layout):
    m = mujoco.MjModel.from_xml_string(SLOW.format(integrator))
    envs = PhyzVectorEnv(m, 1, frame_skip=SUBSTEPS, layout=layout)
    envs.reset(seed=0)
    restart(envs, m)
    return m, envs


def restart(envs, m):
    envs.world_state.upload(np.float32([0, 2.6, 0.5, 0.5, -0.5, 0.5]), VELOCITY)
    envs.set_attr("act", [[ACT]])


def state(envs):
    q, v = envs.world_state.download()[:2]
    return np.r_[q[0], v[0], envs.get_attr("act")[0]]


@pytest.mark.parametrize(
    ("integrator", "layout", "split"),
    [("Euler", "free", False), ("RK4", "free", True), ("RK4", "team", False), ("Euler", "team", True)],
)
def test_speeds_angles_quaternions_and_activations_creep(integrator, layout, split, monkeypatch):
    if split:
        monkeypatch.setattr(sizing, "substeps_per_dispatch", lambda *_: 1)
    m, envs = started(integrator, layout)
    d, start = mujoco.MjData(m), state(envs)
    d.qpos, d.qvel, d.act, d.ctrl = start[:6], VELOCITY, ACT, CONTROLS[0]
    for _ in range(STEPS):
        envs.step(CONTROLS)
        mujoco.mj_step(m, d, SUBSTEPS)
    theirs = np.r_[d.qpos, d.qvel, d.act]
    spacing = np.spacing(np.float32(abs(theirs)))
    creeping = [1, 2, 4, 5, 6, 11]
    assert (abs(theirs - start) / (STEPS * SUBSTEPS) < spacing)[creeping].all()
    assert (abs(theirs - start) > 20 * spacing)[creeping].all()
    assert (abs(state(envs) - theirs) <= 2 * spacing)[creeping].all()


def test_a_state_that_is_set_has_no_carry_from_before():
    m, envs = started("Euler", "free")
    runs = []
    for _ in range(2):
        runs.append([(envs.step(CONTROLS), state(envs))[1] for _ in range(STEPS)])
        restart(envs, m)
    np.testing.assert_array_equal(*runs)


def test_a_wheel_that_a_task_stops_stands_still():
    class Brake(Task):
        xml_file, frame_skip = SLOW.format("Euler"), 7

        def reset(self, world):
            world.qvel[0] = 250.0

        def control(self, world):
            world.qvel[0] = np.where(world.steps == 1, 0.0, world.qvel[0])
            return world.action

        def observe(self, world):
            return world.qvel[:1]

        def reward(self, world):
            return 0.0

    envs = PhyzVectorEnv(None, 1, task=Brake)
    envs.reset(seed=0)
    envs.step(CONTROLS)
    assert envs.step(0 * CONTROLS)[0] == 0
