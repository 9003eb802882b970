"""`phyz-env rollout --video`."""

import signal
import subprocess
import sys
from contextlib import closing

import imageio.v2 as imageio
import imageio_ffmpeg
import numpy as np
import pytest
from children import child_environment
from render.sight import GALLERY

import phyz_env
from phyz_env._cli import main, rollout, video
from phyz_env._render.grid import tiled

TASK = "InvertedPendulum-v5"
SMALL = ("--num-envs", "4", "--steps", "6", "--set", "width=45", "--set", "height=31", "--set", "shadows=false")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frames_of(path):
    with imageio.get_reader(path) as reader:
        return np.array([frame[..., :3] for frame in reader], int), reader.get_meta_data()


def error_of(frames, expected):
    return abs(frames[:, : len(expected[0]), : len(expected[0][0])] - expected).mean(axis=(1, 2, 3))


@pytest.mark.parametrize(("name", "shape"), [("out.mp4", (32, 136)), ("out.GIF", (31, 135))])
def test_a_grid_shows_the_policy_in_real_time(tmp_path, name, shape):
    policy = phyz_env.Policy([np.zeros((1, 4))], [np.full(1, 3.0)], task=TASK)
    policy.save("push.npz")
    arguments = ["--policy", "push.npz", "--video", name, "--video-worlds", "3", "--set", "frame_skip=1"]
    assert main(["rollout", TASK, *SMALL, *arguments]) == 0
    assert {path.name for path in tmp_path.iterdir()} == {name, "push.npz"}
    frames, facts = frames_of(name)
    assert frames.shape == (4, *shape, 3)
    assert facts["fps"] == 25 if name.endswith("mp4") else facts["duration"] == 40

    keywords = {"render_mode": "rgb_array", "width": 45, "height": 31, "antialias": True, "frame_skip": 1}
    with closing(phyz_env.make_vec(TASK, 3, **keywords)) as envs:
        envs.reset(seed=0)
        expected = []
        for _ in frames:
            expected.append(tiled(np.stack(envs.render())))
            envs.rollout(policy, 2)
    assert error_of(frames, expected)[-1] < error_of(frames[-1:], expected[-2:-1])[0]
    assert error_of(frames, expected).max() < 3


def test_the_camera_is_the_one_called_track_unless_another_is_set():
    firsts = {}
    for choice in ("antialias=true", "camera_name=track", "camera_id=-1"):
        assert main(["rollout", GALLERY, *SMALL, "--video", "out.gif", "--set", choice]) == 0
        firsts[choice] = frames_of("out.gif")[0][0]
    default, track, free = firsts.values()
    np.testing.assert_array_equal(default, track)
    assert abs(default - free).mean() > 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--video", "out.avi"], "must end in .mp4 or .gif"),
        (["--video", "missing/out.mp4"], "cannot write missing/out.mp4: there is no folder"),
        (["--video", "folder.gif"], "it is a folder"),
        (["--video-worlds", "2"], "needs --video"),
        (["--video", "out.mp4", "--video-worlds", "5"], "at most --num-envs"),
        (["--video", "out.mp4", "--set", "render_mode=human"], "cannot set render_mode"),
    ],
)
def test_bad_arguments_are_refused_before_an_env_is_built(tmp_path, monkeypatch, capsys, arguments, message):
    (tmp_path / "folder.gif").mkdir()
    monkeypatch.setattr(rollout, "PhyzVectorEnv", lambda **_: pytest.fail("work started"))
    assert main(["rollout", TASK, *SMALL, *arguments]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["folder.gif"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "camera_name=nose"], "no camera 'nose'"),
        (["--set", "default_camera_config=3"], "must be a dict"),
        (["--set", "width=0"], "width must be at least 1"),
        (["--set", "width=8000", "--video-worlds", "2"], "would be 16000x31"),
        (["--steps", "1000000"], "too many for a GIF"),
    ],
)
def test_a_refusal_leaves_an_earlier_video_as_it_was(tmp_path, capsys, arguments, message):
    (tmp_path / "out.gif").write_text("earlier")
    assert main(["rollout", TASK, *SMALL, "--video", "out.gif", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("script", ['trap "" XFSZ; ulimit -f 1; exec "{}" "$@"', "exit 1"], ids=["at the end", "early"])
def test_an_encoder_that_fails_leaves_an_earlier_video_as_it_was(tmp_path, monkeypatch, capsys, script):
    ffmpeg = tmp_path / "ffmpeg"
    ffmpeg.write_text(f"#!/bin/sh\n{script.format(imageio_ffmpeg.get_ffmpeg_exe())}\n")
    ffmpeg.chmod(0o755)
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(ffmpeg))
    (tmp_path / "out.mp4").write_text("earlier")
    assert main(["rollout", TASK, *SMALL, "--video", "out.mp4", "--steps", "30"]) == 2
    assert "cannot write out.mp4: ffmpeg stopped before the video was whole" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir() if path != ffmpeg] == ["earlier"]


@pytest.mark.parametrize("name", ["out.mp4", "out.gif"])
def test_ctrl_c_leaves_an_earlier_video_as_it_was(tmp_path, monkeypatch, name):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(rollout._Episodes, "add", interrupt)
    (tmp_path / name).write_text("earlier")
    assert main(["rollout", TASK, *SMALL, "--video", name]) == 130
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("name", ["out.mp4", "out.gif"])
def test_sigterm_leaves_an_earlier_video_and_no_draft(tmp_path, tmp_path_factory, name):
    late = tmp_path_factory.mktemp("encoder") / "ffmpeg"  # It opens its file after the signal has come.
    late.write_text(f'#!/bin/sh\nsleep 1; exec "{imageio_ffmpeg.get_ffmpeg_exe()}" "$@"\n')
    late.chmod(0o755)
    program = f"""
import signal
from phyz_env._cli import main, video
video.Video.finish = lambda _: signal.raise_signal(signal.SIGTERM)
main({["rollout", TASK, *SMALL, "--video", name]})
"""
    (tmp_path / name).write_text("earlier")
    environment = child_environment() | {"IMAGEIO_FFMPEG_EXE": str(late)}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, timeout=300)
    assert done.returncode == -signal.SIGTERM, done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_video_is_written_through_a_link(tmp_path):
    (tmp_path / "out.mp4").symlink_to("film")
    assert main(["rollout", TASK, *SMALL, "--video", "out.mp4"]) == 0
    assert (tmp_path / "out.mp4").is_symlink()
    assert (tmp_path / "film").read_bytes()[4:8] == b"ftyp"


def test_a_missing_library_names_the_extra(monkeypatch, capsys):
    monkeypatch.setattr(video, "find_spec", lambda name: name != "imageio_ffmpeg")
    assert main(["rollout", TASK, "--video", "out.mp4"]) == 2
    assert "needs imageio_ffmpeg: install phyz-env with its extra [video]" in capsys.readouterr().err
