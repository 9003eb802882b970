"""The joystick task, against its own methods run on MuJoCo's numbers."""

from functools import partial

import numpy as np
from gymnasium.vector import SyncVectorEnv
from numpy.testing import assert_allclose

import phyz_env
from phyz_env._assets import MODELS
from scripts.evaluate_robot import play


def test_it_does_what_it_does_in_mujoco(tmp_path):
    path = tmp_path / "quadruped.xml"  # Contacts between the legs would take most of the time to compile.
    path.write_text((MODELS / "quadruped.xml").read_text().replace('conaffinity="2"', 'conaffinity="0"'))
    keywords, count = {"command_seconds": 0.1, "push_seconds": 0.1}, 16
    ours = phyz_env.make_vec("QuadrupedJoystick-v0", count, xml_file=path, **keywords)
    theirs = SyncVectorEnv([partial(phyz_env.ReferenceEnv, path, task="QuadrupedJoystick-v0", **keywords)] * count)
    pairs, used = [(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])], set()
    for action in np.random.default_rng(0).uniform(-1, 1, (15, count, 12)).astype(np.float32):
        (a, reward, *_, info), (b, expected, *_, expected_info) = ours.step(action), theirs.step(action)
        pairs += [(a, b), (info | {"reward": reward}, expected_info | {"reward": expected})]
        used |= {name for name, values in info.items() if values.any()}
    for a, b in pairs:
        assert a.keys() == b.keys()
        for name in a:
            assert_allclose(a[name], b[name], rtol=2e-3, atol=2e-3, err_msg=name)
    assert {"air_time", "slip", "fidget"} <= used

    still = [play(envs, lambda _: np.zeros((count, 12)), 20, 1) for envs in (ours, theirs)]
    assert_allclose(*(np.mean(list(report.values()), axis=1) for report in still), rtol=1e-2)
    assert still[0]["forwards, m/s"].mean() > 0.3
    assert not still[0]["fell"].any()
