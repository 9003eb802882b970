"""The soak counts what it says, and goes on where it stopped."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import phyz_env
from scripts import soak

TASK = "InvertedPendulum-v5"


def soaking(kind, task=TASK, **keywords):
    return soak.Soak(phyz_env.make_vec(task, 300, autoreset_mode="SameStep", **keywords), task, kind, 0)


def actions_of(run, steps):
    return np.array([(run.run(1), run.envs.resident.actions.numpy())[1] for _ in range(steps)])


def test_random_and_saturated_actions():
    random, saturated = actions_of(soaking("random"), 8), actions_of(soaking("saturated"), 8)
    assert_allclose(np.quantile(random, [0, 0.25, 0.5, 0.75, 1]), np.linspace(-3, 3, 5), atol=0.2)
    assert set(saturated.ravel()) == {-3, 3}
    changes = (saturated[1:] != saturated[:-1]).mean(axis=(0, 2)).reshape(-1, 10).mean(axis=0)
    assert changes[0] > 0.4
    assert not changes[3:].any()


@pytest.mark.slow
def test_trained_actions_are_the_policys():
    run = soaking("trained", "HalfCheetah-v5")
    run.run(3)
    expected = phyz_env.Policy.load("HalfCheetah-v5")(run.envs.resident.observations.numpy())
    assert_allclose(actions_of(run, 1)[0], expected, atol=1e-4)


def test_the_counts():
    run = soaking("random", max_episode_steps=1)
    run.envs.world_state.upload(v=[1e30, 1e30], worlds=[4, 299])
    assert run.run(2) == {"not_finite": 0, "episodes": 600, "time_limits": 600, "diverged": 2, "overflowed": 0}
    resident = run.envs.resident
    resident.rewards.write(np.float32([np.nan, -np.inf, 3e38] * 100))
    resident.info["contact_overflow"].write(np.uint32(np.arange(300) < 7))
    run.count.execute()
    counts = run.run(0)
    assert (counts["not_finite"], counts["overflowed"]) == (200, 7)


def test_a_soak_goes_on_where_it_stopped_and_fails_on_what_it_found(tmp_path, capsys):
    arguments, path = [TASK, "--out", str(tmp_path), "--num-envs", "50", "--steps", "1000"], tmp_path / f"{TASK}.json"
    assert soak.main([*arguments, "--seconds", "0"]) == 2
    path.write_text(json.dumps({"random": {"steps": 400, "diverged": 9}}))
    assert soak.main(arguments) == 0
    records = json.loads(path.read_text())
    assert [(record["steps"], record["diverged"]) for record in records.values()] == [(500, 9), (500, 0)]
    assert f"| {TASK} | saturated | 500 |" in capsys.readouterr().out
    records["random"]["not_finite"] = 1
    path.write_text(json.dumps(records))
    assert soak.main(arguments) == 1


@pytest.mark.parametrize("leaks", [False, True])
def test_the_check_of_memory(monkeypatch, leaks):
    if leaks:
        kept = []
        monkeypatch.setattr(phyz_env.PhyzVectorEnv, "close_extras", lambda envs: kept.append(envs))
    monkeypatch.setattr(soak, "ALLOWED_GROWTH", 1 << 40)  # Other tests leave the heap in any state.
    assert soak.main(["--memory", "--steps", "200", "--cycles", "3"]) == leaks
