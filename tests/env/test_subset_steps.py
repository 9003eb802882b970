"""Steps of some worlds, in both layouts and with a dispatch for each substep."""

import numpy as np
import pytest
from env.lockstep import assert_matches, every_mode, random_actions
from gymnasium.vector import AutoresetMode

import phyz_env
from phyz_env.compute import default_device

pytestmark = pytest.mark.loop_cap


def state_of(envs, worlds):
    """Every word that these worlds hold on the device, but for the request itself."""
    state = {}
    for name, part in envs.world_state._parts.items():
        words = part.tensor.numpy().view(np.uint32)
        if name != "requested":
            in_memory = name in envs._core.buffers.program.state
            state[name] = (words.T[: envs.num_envs] if in_memory else words)[worlds]
    return state


def report_of(result, world):
    """What a step says about one world, without the info that it did not report."""

    def reported(info):
        keys = [key for key in info if not key.startswith("_") and info["_" + key][world]]
        return {key: reported(info[key]) if key == "final_info" else info[key][world].tobytes() for key in keys}

    return [array[world].tobytes() for array in result[:4]], reported(result[4])


@every_mode
@pytest.mark.parametrize("split", [False, True], ids=["whole", "split"])
@pytest.mark.parametrize(
    ("task", "layout"),
    [
        ("Hopper-v5", "free"),
        ("InvertedPendulum-v5", "lockstep"),
        ("InvertedDoublePendulum-v5", "free"),  # Its reset runs the dynamics.
        ("InvertedDoublePendulum-v5", "lockstep"),
    ],
)
def test_chosen_worlds_step_as_ever_and_the_others_stand_still(monkeypatch, task, layout, split, mode):
    if split:
        monkeypatch.setattr(default_device(), "_loop_cap", 65535)
    count, steps = 5, 12
    envs, twin = (
        phyz_env.make_vec(task, count, autoreset_mode=mode, max_episode_steps=3, layout=layout) for _ in range(2)
    )

    def restart(each, result):
        ended = result[2] | result[3]
        if mode == AutoresetMode.DISABLED and ended.any():
            return each.reset(options={"reset_mask": ended})[0]
        return result[0]

    actions, expected = random_actions(envs, steps), []
    twin.reset(seed=0)
    for action in actions:
        expected.append(twin.step(action))
        restart(twin, expected[-1])

    observations, _ = envs.reset(seed=0)
    taken, rng = np.zeros(count, int), np.random.default_rng(0)
    for step in range(steps):
        mask = rng.random(count) < 0.5
        mask[step % count] = True
        before = state_of(envs, ~mask)
        result = envs.step(actions[taken, np.arange(count)], mask=mask)
        assert_matches(state_of(envs, ~mask), before, error=0)
        for world in np.flatnonzero(mask):
            assert report_of(result, world) == report_of(expected[taken[world]], world)
        assert_matches(result[0][~mask], observations[~mask], error=0)
        for array in (*result[1:4], *(values for key, values in result[4].items() if not key.startswith("final"))):
            assert not array[~mask].any()
        taken += mask
        observations = restart(envs, result)
    assert 3 < taken.min() < taken.max() < steps


def test_with_autoreset_disabled_a_finished_world_may_wait_outside_the_mask():
    envs = phyz_env.make_vec("Hopper-v5", 3, autoreset_mode="Disabled", max_episode_steps=9)
    envs.reset(seed=0)
    envs.set_attr("_elapsed_steps", np.array([0, 8, 7]))
    action = np.zeros((3, 3))
    assert envs.step(action)[3].tolist() == [False, True, False]
    assert envs.step(action, mask=np.array([True, False, True]))[3].tolist() == [False, False, True]
    for mask, world in ((None, 1), (np.array([True, True, False]), 1), (np.array([True, False, True]), 2)):
        with pytest.raises(AssertionError, match=f"world {world} has finished"):
            envs.step(action, mask=mask)
    assert envs.get_attr("_elapsed_steps") == (2, 9, 9)


@pytest.mark.parametrize(
    ("mask", "kind", "message"),
    [
        ([True, False], TypeError, "mask must be a numpy array"),
        (np.array([0, 1]), TypeError, "dtype bool"),
        (np.ones(3, bool), ValueError, r"shape \(2,\)"),
        (np.zeros(2, bool), ValueError, "at least one world"),
    ],
)
def test_a_bad_mask_changes_nothing(mask, kind, message):
    envs = phyz_env.make_vec("Hopper-v5", 2)
    envs.reset(seed=0)
    before = state_of(envs, slice(None))
    with pytest.raises(kind, match=message):
        envs.step(np.ones((2, 3)), mask=mask)
    assert_matches(state_of(envs, slice(None)), before, error=0)
