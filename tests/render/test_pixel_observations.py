"""Frames as observations: each must show the state that comes with it."""

import pickle
from contextlib import closing

import gymnasium
import mujoco
import numpy as np
import pytest
from env.split_task import Split
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from render.sight import EVERYTHING, GALLERY, agreement, named_camera, posed, ray_frames

import phyz_env
from phyz_env.compute import LimitError, PackCHW, pack_chw
from phyz_env.wrappers import NormalizeObservation

TASK, WIDTH, HEIGHT = "InvertedPendulum-v5", 31, 21
VIEW = {
    "width": WIDTH,
    "height": HEIGHT,
    "default_camera_config": {"distance": 1.2, "elevation": 0, "lookat": [0, 0, 0.3]},
}
MODEL = gymnasium.make(TASK).unwrapped.model
CAMERA = mujoco.MjvCamera()
CAMERA.distance, CAMERA.elevation, CAMERA.lookat = VIEW["default_camera_config"].values()


def make(count=5, observe=EVERYTHING, **keywords):
    return closing(phyz_env.make_vec(TASK, count, observe=observe, reset_noise_scale=0.1, **VIEW, **keywords))


def pushes(count=5):
    return np.linspace(-3, 3, count, dtype=np.float32)[:, None]


def assert_shows_its_state(seen):
    expected = ray_frames(MODEL, posed(MODEL, seen["state"][:2]), CAMERA, WIDTH, HEIGHT)
    assert agreement(seen["depth"], seen["segmentation"], expected) >= 0.995
    np.testing.assert_array_equal(seen["rgb"].any(axis=-1), seen["segmentation"] >= 0)


def assert_all_show_their_states(seen):
    for world in range(len(seen["state"])):
        assert_shows_its_state({name: values[world] for name, values in seen.items()})


def test_the_check_tells_neighbouring_steps_apart():
    with make() as envs:
        envs.reset(seed=0)
        first, second = envs.step(pushes())[0], envs.step(pushes())[0]
    with pytest.raises(AssertionError):
        assert_all_show_their_states(first | {"state": second["state"]})


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_frames_follow_autoresets_and_change_nothing_else(mode):
    plain = phyz_env.make_vec(TASK, 5, reset_noise_scale=0.1, autoreset_mode=mode)
    with make(autoreset_mode=mode) as envs, closing(plain):
        assert_all_show_their_states(envs.reset(seed=0)[0])
        plain.reset(seed=0)
        ends = []
        for _ in range(8):
            envs.step_async(pushes())
            seen, *results, info = envs.step_wait()
            state, *expected, expected_info = plain.step(pushes())
            np.testing.assert_equal([seen["state"], *results], [state, *expected])
            assert seen in envs.observation_space
            assert_all_show_their_states(seen)
            ends.append(results[1].sum())
            assert ("final_obs" in info) == ("final_obs" in expected_info)
            for last, last_state in zip(info.get("final_obs", ()), expected_info.get("final_obs", ()), strict=True):
                np.testing.assert_equal(last and last["state"], last_state)
                if last is not None:
                    assert last in envs.single_observation_space
                    assert_shows_its_state(last)
        assert sum(ends) >= 5
        assert set(ends) - {0, 5}


def test_a_final_frame_shows_the_mocap_bodies_before_their_reset():
    model, moved = mujoco.MjModel.from_xml_path(GALLERY), np.array([[0.0, -1.5, 1.0]])
    keywords = {"camera_name": "fixed", "width": 61, "height": 45, "max_episode_steps": 1, "autoreset_mode": "SameStep"}
    with closing(phyz_env.PhyzVectorEnv(GALLERY, 1, observe=EVERYTHING, **keywords)) as envs:
        first = envs.reset()[0]
        envs.set_attr("mocap_pos", moved)
        seen, *_, info = envs.step(np.zeros((1, 0)))
    np.testing.assert_equal(seen, first)
    last = info["final_obs"][0]
    expected = ray_frames(model, posed(model, last["state"][: model.nq], moved), named_camera(model, "fixed"), 61, 45)
    assert agreement(last["depth"], last["segmentation"], expected) >= 0.99
    assert agreement(first["depth"][0], first["segmentation"][0], expected) < 0.98


def test_resident_frames_follow_uploads_restores_and_copies():
    def resident(envs):
        return {name: tensor.numpy() for name, tensor in envs.resident.observations.items()}

    with make() as envs:
        first, snapshot = envs.reset(seed=0)[0], envs.world_state.snapshot()
        envs.world_state.upload(q=[0.3, -0.5], worlds=[1])
        assert resident(envs)["state"][1, 1] == -0.5
        assert_all_show_their_states(resident(envs))
        assert_all_show_their_states(resident(pickle.loads(pickle.dumps(envs))))
        envs.world_state.restore(snapshot)
        np.testing.assert_equal(resident(envs), first)

        envs.step_async(pushes())
        envs.world_state.upload(q=[-0.3, 0.5])
        assert_all_show_their_states(envs.step_wait()[0])
        assert resident(envs)["state"][1, 1] == 0.5
        assert_all_show_their_states(resident(envs))


def test_masked_steps_and_resets_leave_the_other_frames():
    mask = np.array([True, False, False, True, False])
    with make() as envs:
        before = envs.reset(seed=0)[0]
        for act in (lambda: envs.step(pushes(), mask=mask), lambda: envs.reset(options={"reset_mask": mask})):
            after = act()[0]
            assert_all_show_their_states(after)
            np.testing.assert_array_equal((after["depth"] != before["depth"]).any(axis=(1, 2)), mask)
            before = after


@pytest.mark.parametrize(
    ("name", "shape", "dtype"), [("rgb", (3,), np.uint8), ("depth", (), np.float32), ("segmentation", (), np.int32)]
)
def test_one_kind_alone_is_a_box(name, shape, dtype):
    keywords = {"autoreset_mode": "SameStep", "max_episode_steps": 1, "dtype": np.float64}
    with make(observe=name, **keywords) as alone, make(**keywords) as together:
        space = alone.single_observation_space
        assert (type(space), space.shape, space.dtype) == (spaces.Box, (HEIGHT, WIDTH, *shape), dtype)
        assert list(together.single_observation_space) == list(EVERYTHING)
        np.testing.assert_array_equal(alone.reset(seed=0)[0], together.reset(seed=0)[0][name], strict=True)
        ours, theirs = (envs.step(pushes())[4]["final_obs"] for envs in (alone, together))
        np.testing.assert_array_equal(np.stack(ours), [last[name] for last in theirs], strict=True)


def test_the_single_env_and_its_copy():
    with gymnasium.make(f"phyz/{TASK}", observe=EVERYTHING, **VIEW) as env, pickle.loads(pickle.dumps(env)) as copy:
        np.testing.assert_equal(env.reset(seed=1), copy.reset(seed=1))
        seen = env.step(np.float32([3]))[0]
        assert seen in env.observation_space
        assert_shows_its_state(seen)


def test_frames_reach_chw_without_leaving_the_device():
    keywords = {"observe": "rgb", "autoreset_mode": "SameStep", "max_episode_steps": 1}
    with make(**keywords) as envs, make(**keywords) as other:
        envs.reset(seed=0)
        actions = envs.gpu.tensor(pushes())
        with envs.gpu.track() as receipt:
            resident = envs.step_resident(actions)
            planes, last_planes = pack_chw(resident.observations), pack_chw(resident.final_observations)
        receipt.assert_resident()
        other.reset(seed=0)
        frames, *_, info = other.step(pushes())
        np.testing.assert_allclose(planes.numpy(), frames.transpose(0, 3, 1, 2) / 255, atol=1e-6)
        np.testing.assert_allclose(
            last_planes.numpy(), np.stack(info["final_obs"]).transpose(0, 3, 1, 2) / 255, atol=1e-6
        )
        np.testing.assert_allclose(PackCHW(other).reset(seed=1)[0], pack_chw(envs.reset(seed=1)[0]))


def test_normalisation_leaves_colours_and_geom_ids_alone():
    with make() as envs:
        raw, normalised = envs.reset(seed=0)[0], NormalizeObservation(envs).reset(seed=0)[0]
    for name in ("rgb", "segmentation"):
        np.testing.assert_array_equal(normalised[name], raw[name], strict=True)


def test_a_world_that_diverges_is_blank_and_recovers():
    with make() as envs:
        envs.reset(seed=0)
        envs.world_state.upload(v=np.full((1, 2), 1e30), worlds=[1])
        seen, *_, info = envs.step(pushes())
        assert info["diverged"][1]
        assert seen in envs.observation_space
        np.testing.assert_array_equal(seen["depth"].any(axis=(1, 2)), [True, False, True, True, True])
        assert_all_show_their_states(envs.step(pushes())[0])


def test_too_many_frames_are_refused_before_anything_is_allocated():
    device = phyz_env.compute.default_device()
    live = device.memory.live
    with pytest.raises(LimitError, match=r"1000000 frames of 480x480 are too many.*\d+ fit; lower num_envs"):
        phyz_env.make_vec(TASK, 1_000_000, observe="rgb")
    assert device.memory.live <= live


def test_close_frees_the_frames_and_rollout_is_refused():
    with make() as envs:
        envs.reset(seed=0)
        with pytest.raises(ValueError, match="needs observe='state'"):
            envs.rollout(phyz_env.Policy([np.zeros((1, 4))], [np.zeros(1)]), 1)
    with pytest.raises(phyz_env.compute.ReleasedError):
        envs.resident.observations["rgb"].numpy()


@pytest.mark.filterwarnings("ignore:.*saved with another kernel")
def test_checkpoints_pass_between_envs_with_and_without_frames(tmp_path):
    plain = phyz_env.make_vec(TASK, 5, reset_noise_scale=0.1, autoreset_mode="SameStep")
    with make(autoreset_mode="SameStep") as envs, closing(plain):
        plain.reset(seed=0)
        state = plain.step(pushes())[0]
        plain.save_checkpoint(tmp_path / "plain.npz")
        seen = envs.load_checkpoint(tmp_path / "plain.npz")[0]
        np.testing.assert_array_equal(seen["state"], state)
        assert_all_show_their_states(seen)
        seen = envs.step(pushes())[0]
        envs.save_checkpoint(tmp_path / "frames.npz")
        np.testing.assert_array_equal(plain.load_checkpoint(tmp_path / "frames.npz")[0], seen["state"])


def test_a_copy_made_during_a_step_has_its_final_frames():
    with make(autoreset_mode="SameStep", max_episode_steps=1) as envs:
        envs.reset(seed=0)
        envs.step_async(pushes())
        with closing(pickle.loads(pickle.dumps(envs))) as copy:
            ours, theirs = envs.step_wait(), copy.step_wait()
    np.testing.assert_equal([ours[0], *ours[4]["final_obs"]], [theirs[0], *theirs[4]["final_obs"]])


def test_a_tasks_own_entries_stand_beside_the_frames():
    class Clashing(Split):
        def observe(self, world):
            return {"depth": world.qpos}

    keywords = {"observe": ["depth", "state"], "autoreset_mode": "SameStep", "max_episode_steps": 1, **VIEW}
    with (
        closing(phyz_env.make_vec(Split, 5, **keywords)) as envs,
        closing(phyz_env.make_vec(TASK, 5, **keywords)) as flat,
    ):
        ours, theirs = ((each.reset(seed=0), each.step(pushes())[4]["final_obs"][2])[1] for each in (envs, flat))
        assert list(ours) == list(envs.single_observation_space) == ["depth", "pose", "fall"]
    np.testing.assert_equal([ours["depth"], np.append(ours["pose"], ours["fall"])], list(theirs.values()))
    with pytest.raises(ValueError, match="'depth', which is already a key"):
        phyz_env.make_vec(Clashing, 5, **keywords)


def test_more_tiles_than_one_axis_of_a_dispatch_holds():
    count, view = 66_001, VIEW | {"width": 3, "height": 7}
    with closing(phyz_env.make_vec(TASK, count, observe=["rgb", "depth"], reset_noise_scale=0.3, **view)) as envs:
        last = {name: frames[-50:] for name, frames in envs.reset(seed=0)[0].items()}
    with closing(phyz_env.make_vec(TASK, 50, observe=["rgb", "depth"], reset_noise_scale=0.3, **view)) as envs:
        np.testing.assert_equal(last, envs.reset(seed=count - 50)[0])
    assert len(np.unique(last["depth"], axis=0)) > 10
