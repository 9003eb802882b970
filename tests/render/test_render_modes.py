"""`render()` and its keywords."""

import subprocess
import sys
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from render.sight import GALLERY
from rendercanvas.offscreen import RenderCanvas

import phyz_env
from phyz_env._env import render_config, stepper
from phyz_env._render import window
from phyz_env._render.grid import tiled

TASK = "InvertedPendulum-v5"
SMALL = {"width": 30, "height": 20, "reset_noise_scale": 0.2}


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    monkeypatch.setattr(render_config, "has_display", lambda: False)


@pytest.fixture
def canvases(monkeypatch):
    opened = []
    monkeypatch.setattr(render_config, "has_display", lambda: True)
    monkeypatch.setattr(window, "_open", lambda *size: opened.append(RenderCanvas(size=size)) or opened[-1])
    return opened


def started(count, **keywords):
    envs = phyz_env.make_vec(TASK, count, **SMALL, **keywords)
    envs.reset(seed=0)
    return closing(envs)


def test_the_modes_give_the_observed_frames_in_gymnasiums_forms():
    with started(3, observe=["rgb", "depth"]) as envs:
        seen = envs.reset(seed=0)[0]
    model = gymnasium.make(TASK).unwrapped.model
    near, far = np.array([model.vis.map.znear, model.vis.map.zfar]) * model.stat.extent
    with started(3, render_mode="rgb_array") as a, started(3, render_mode="depth_array") as b:
        colours, depths = a.render(), b.call("render")
    assert type(colours) is type(depths) is tuple
    np.testing.assert_array_equal(np.array(colours), seen["rgb"], strict=True)
    assert (depths[0].dtype, depths[0].max()) == (np.float32, 1)
    np.testing.assert_allclose(1 / near - np.array(depths) * (1 / near - 1 / far), 1 / seen["depth"], atol=1e-4)
    with gymnasium.make(f"phyz/{TASK}", render_mode="rgbd_tuple", **SMALL) as env:
        env.reset(seed=1)
        frame = env.render()
    assert type(frame) is tuple
    np.testing.assert_equal(frame, (colours[1], depths[1]))


def test_many_worlds_draw_a_few():
    with (
        started(5000, render_mode="rgb_array") as envs,
        started(5000, render_mode="rgb_array", render_worlds=[4999, 3]) as two,
    ):
        first, chosen = envs.render(), two.render()
    assert [k for k, frame in enumerate(first) if frame is not None] == list(range(16))
    assert [k for k, frame in enumerate(chosen) if frame is not None] == [3, 4999]
    np.testing.assert_array_equal(chosen[3], first[3])
    with gymnasium.make(f"phyz/{TASK}", render_mode="rgb_array", **SMALL) as env:
        env.reset(seed=4999)
        np.testing.assert_array_equal(chosen[4999], env.render())
    with pytest.raises(ValueError, match=r"drew 16 of the 5000 worlds.*record_first_only"):
        np.array(first)


def test_render_follows_uploads_and_keeps_earlier_frames():
    with started(2, render_mode="rgb_array") as envs:
        before = envs.render()
        envs.world_state.upload(q=envs.world_state.download()[0][::-1])
        assert not np.array_equal(*before)
        np.testing.assert_equal(envs.render(), before[::-1])


def test_render_is_refused_out_of_turn():
    with closing(phyz_env.make_vec(TASK, 2, render_mode="rgb_array", **SMALL)) as envs:
        with pytest.raises(gymnasium.error.ResetNeeded):
            envs.render()
        envs.reset()
        envs.step_async(np.zeros((2, 1)))
        with pytest.raises(gymnasium.error.AlreadyPendingCallError):
            envs.render()
    with pytest.raises(gymnasium.error.ClosedEnvironmentError):
        envs.render()


def test_gymnasium_collects_frames():
    with gymnasium.make(f"phyz/{TASK}", render_mode="rgb_array_list", **SMALL) as env:
        env.reset(seed=0)
        env.step(np.float32([1]))
        assert np.shape(env.render()) == (2, 20, 30, 3)


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.filterwarnings("error:.*[Rr]ender")
def test_check_env_tries_every_mode(canvases):
    with gymnasium.make(f"phyz/{TASK}", render_mode="rgb_array", **SMALL) as env:
        assert env.metadata["render_modes"] == gymnasium.make(TASK).metadata["render_modes"]
        check_env(env.unwrapped)
    assert [canvas.get_closed() for canvas in canvases] == [True]


def test_the_window_shows_each_step_until_it_is_closed(canvases):
    with started(3, render_mode="human") as envs, started(3, render_mode="rgb_array") as other:
        for _ in range(2):
            np.testing.assert_array_equal(canvases[0]._last_image[..., :3], np.hstack(other.render()))
            for each in (envs, other):
                each.step(np.full((3, 1), 3.0))
        canvases[0].close()
        envs.step(np.zeros((3, 1)))
        assert (envs.render(), len(canvases)) == ((None,) * 3, 1)


def test_without_a_display_human_is_neither_listed_nor_taken():
    with gymnasium.make(f"phyz/{TASK}") as env:
        assert env.metadata["render_modes"] == ["rgb_array", "depth_array", "rgbd_tuple"]
    with pytest.raises(ValueError, match="needs a display"):
        gymnasium.make(f"phyz/{TASK}", render_mode="human")


@pytest.mark.parametrize(("display", "found"), [("", False), (":4321", False), ("localhost:10.0", True)])
def test_a_display_must_be_running(monkeypatch, display, found):
    monkeypatch.undo()
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.setenv("DISPLAY", display)
    assert render_config.has_display() == found


def test_frames_tile_row_by_row():
    frames = np.arange(1, 6, dtype=np.uint8).reshape(5, 1, 1, 1) * np.ones((2, 3, 3), np.uint8)
    np.testing.assert_array_equal(tiled(frames)[..., 0], np.kron([[1, 2, 3], [4, 5, 0]], np.ones((2, 3))))


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"render_mode": "rgb"}, ValueError, "no render_mode 'rgb'"),
        ({"camera_name": "trak"}, ValueError, "no camera 'trak'; did you mean 'track'"),
        ({"camera_name": 0}, TypeError, "camera_name must be a string"),
        ({"camera_id": 8}, ValueError, "no camera 8: it has 8"),
        ({"camera_id": -2}, ValueError, "no camera -2"),
        ({"camera_id": "track"}, TypeError, "camera_id must be an integer"),
        ({"camera_id": 0, "camera_name": "track"}, ValueError, "cannot both"),
        ({"width": 0}, ValueError, "width must be at least 1"),
        ({"height": 10**6}, ValueError, "height must be at most 8192"),
        ({"width": 64.0}, TypeError, "width must be an integer"),
        (
            {"width": 8192, "height": 8192, "num_envs": 99, "render_worlds": range(99)},
            phyz_env.compute.LimitError,
            "fewer",
        ),
        ({"default_camera_config": {"distanse": 1}}, ValueError, "did you mean 'distance'"),
        ({"default_camera_config": {"distance": np.nan}}, ValueError, "must be finite"),
        ({"default_camera_config": {"distance": -1}}, ValueError, "must be positive"),
        ({"default_camera_config": {"lookat": [0, 1]}}, ValueError, "three numbers"),
        ({"default_camera_config": {"type": 1}}, ValueError, "needs a trackbodyid"),
        ({"default_camera_config": 4.0}, TypeError, "must be a dict"),
        ({"render_worlds": [1]}, ValueError, "from 0 to 0; got 1"),
        ({"render_worlds": [0, 0]}, ValueError, "at most once"),
        ({"render_worlds": []}, ValueError, "at least one"),
        ({"render_worlds": 4}, TypeError, "a list of indices"),
        ({"observe": "rbg"}, ValueError, "did you mean 'rgb'"),
        ({"observe": ["rgb", "rgb"]}, ValueError, "nothing twice"),
        ({"observe": []}, ValueError, "at least one kind"),
        ({"observe": True}, TypeError, "observe must be"),
        ({"shadows": "yes"}, TypeError, "shadows must be True or False"),
    ],
)
def test_bad_keywords_are_refused_before_the_kernel_is_built(monkeypatch, keywords, error, message):
    monkeypatch.setattr(stepper.Stepper, "__init__", lambda *_, **__: pytest.fail("work started"))
    with pytest.raises(error, match=message):
        phyz_env.PhyzVectorEnv(GALLERY, **{"render_mode": "rgb_array"} | keywords)


def test_a_distorting_lens_is_refused():
    xml = """<mujoco><worldbody>
      <camera name="wide" distortion=".1" resolution="64 48" sensorsize=".04 .03" focal=".04 .04"/>
      <body><joint/><geom size="1"/></body></worldbody></mujoco>"""
    with pytest.raises(ValueError, match="camera 'wide' has lens distortion"):
        phyz_env.PhyzEnv(xml, render_mode="rgb_array", camera_name="wide")


def test_an_env_that_draws_nothing_imports_no_renderer():
    code = f"""
import sys, phyz_env
envs = phyz_env.make_vec("{TASK}", 2, autoreset_mode="SameStep", camera_name="unused")
envs.reset()
assert not [name for name in sys.modules if name.startswith(("phyz_env._render", "rendercanvas", "imageio"))]
assert not [name for name in envs._core.buffers.program.state if name.startswith("final")]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("built", [{"render_mode": "rgb_array"}, {"observe": "rgb"}])
def test_a_mode_that_is_assigned_later_is_refused_and_not_ignored(built):
    for env in (phyz_env.make_vec(TASK, 2, **SMALL, **built), phyz_env.PhyzEnv(task=TASK, **SMALL, **built)):
        env.reset(seed=0)
        env.render_mode = "depth_array"
        with closing(env), pytest.raises(gymnasium.error.UnsupportedMode, match="with render_mode='depth_array'"):
            env.render()


def test_lists_of_frames_are_for_single_envs():
    with pytest.raises(ValueError, match="adds to a single env; here use 'rgb_array'"):
        phyz_env.make_vec(TASK, 2, render_mode="rgb_array_list")
