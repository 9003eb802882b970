"""The normalisers and the episode statistics, against a plain account of each world in float64."""

import gymnasium
import numpy as np
import pytest
from env.lockstep import assert_same_bits, every_mode, random_actions
from gymnasium.vector import AutoresetMode, VectorWrapper
from gymnasium.wrappers import vector as theirs
from gymnasium.wrappers.utils import RunningMeanStd
from numpy.testing import assert_allclose, assert_array_equal

import phyz_env
from phyz_env.wrappers import NormalizeObservation, NormalizeReward, RecordEpisodeStatistics

TASK = "InvertedDoublePendulum-v5"
COUNT = 6

every_source = pytest.mark.parametrize("source", ["float32", "float64", "gymnasium"])
every_normaliser = pytest.mark.parametrize("wrapper", [NormalizeObservation, NormalizeReward])


def make(mode=AutoresetMode.SAME_STEP, source="float32", count=COUNT):
    if source == "gymnasium":  # Without `copy`, it reuses its array of observations.
        keywords = {"autoreset_mode": mode, "copy": False}
        return gymnasium.make_vec(TASK, count, "sync", vector_kwargs=keywords, max_episode_steps=5)
    return phyz_env.make_vec(TASK, count, autoreset_mode=mode, max_episode_steps=5, dtype=source)


def history(wrapped, mode, source):
    """Makes the same calls on a wrapped env and a plain one: steps, steps of some worlds, and partial resets.

    Yields the worlds that were called, those of them that applied an action (None for a reset), and both results.
    """
    plain, rng = make(mode, source), np.random.default_rng(0)
    everyone, waiting = np.ones(COUNT, bool), np.zeros(COUNT, bool)
    yield everyone, None, wrapped.reset(seed=0), plain.reset(seed=0)
    ends = set()
    for step, action in enumerate(random_actions(plain, 60)):
        some = (rng.random(COUNT) < 0.5) | (np.arange(COUNT) == step % COUNT)
        keywords = {"mask": some} if step % 3 == 2 and source != "gymnasium" else {}
        called, expected = keywords.get("mask", everyone), plain.step(action, **keywords)
        yield called, called & ~waiting, wrapped.step(action, **keywords), expected
        ended = expected[2] | expected[3]
        ends |= set(zip(expected[2].tolist(), expected[3].tolist(), strict=True))
        if mode != AutoresetMode.SAME_STEP:
            waiting = ended | (waiting & ~called)
        chosen = (some if step % 7 == 6 else False) | (ended if mode == AutoresetMode.DISABLED else False)
        if np.any(chosen):
            waiting = waiting & ~chosen
            yield chosen, None, *(envs.reset(options={"reset_mask": chosen}) for envs in (wrapped, plain))
    assert {(True, False), (False, True)} <= ends


def statistics_of(wrapper):
    statistics = wrapper.obs_rms if isinstance(wrapper, NormalizeObservation) else wrapper.return_rms
    return np.array(statistics.mean), np.array(statistics.var), np.array(statistics.count)


def run(envs, steps=12):
    return envs.reset(seed=0), *(envs.step(action) for action in random_actions(envs, steps))


@every_mode
@every_source
@pytest.mark.parametrize("clip", [None, 1.5])
def test_each_observation_counts_once_and_is_normalised(mode, source, clip):
    envs, expected = NormalizeObservation(make(mode, source), clip=clip), RunningMeanStd(shape=(9,))
    finals, bound = 0, clip or np.inf

    def assert_normalised(ours, raw):
        assert ours.dtype == np.float32
        scaled = (raw - expected.mean) / np.sqrt(expected.var + 1e-8)
        assert_allclose(ours, scaled.clip(-bound, bound), rtol=1e-4, atol=1e-4)

    for called, _, ours, raw in history(envs, mode, source):
        last = {world: row for world, row in enumerate(raw[-1].get("final_obs", ())) if row is not None}
        expected.update(np.array([*raw[0][called], *last.values()], np.float64))
        assert_normalised(ours[0], raw[0])
        assert ours[0] in envs.observation_space
        for world, row in enumerate(ours[-1].get("final_obs", ())):
            assert (row is None) == (world not in last)
            if row is not None:
                assert_normalised(row, last[world])
                finals += 1
    assert envs.obs_rms.count == pytest.approx(expected.count, rel=1e-12)
    assert_allclose(envs.obs_rms.var, expected.var, rtol=1e-5)
    assert (finals > 0) == (mode == AutoresetMode.SAME_STEP)


@every_mode
@every_source
@pytest.mark.parametrize("clip", [None, 1.0])
def test_rewards_are_scaled_by_the_deviation_of_discounted_returns(mode, source, clip):
    envs, expected = NormalizeReward(make(mode, source), 0.9, clip=clip), RunningMeanStd(shape=())
    returns, bound = np.zeros(COUNT), clip or np.inf
    for called, acted, ours, raw in history(envs, mode, source):
        if acted is None:
            returns[called] = 0
            continue
        returns[acted] = 0.9 * returns[acted] + raw[1][acted]
        if acted.any():
            expected.update(returns[acted])
        returns[raw[2] | raw[3]] = 0
        assert ours[1].dtype == raw[1].dtype
        assert_allclose(ours[1], (raw[1] / np.sqrt(expected.var + 1e-8)).clip(-bound, bound), rtol=1e-6)
    assert envs.return_rms.count == pytest.approx(expected.count, rel=1e-12)


@every_mode
@every_source
def test_episode_statistics(mode, source):
    envs = RecordEpisodeStatistics(make(mode, source), buffer_length=4)
    rewards, finished = [[] for _ in range(COUNT)], []
    for called, acted, ours, raw in history(envs, mode, source):
        if acted is None:
            rewards = [[] if reset else earned for reset, earned in zip(called, rewards, strict=True)]
            continue
        ended, info, expected = raw[2] | raw[3], ours[4], np.zeros((2, COUNT))
        for world in np.flatnonzero(acted):
            rewards[world].append(float(raw[1][world]))
            if ended[world]:
                expected[:, world] = sum(rewards[world]), len(rewards[world])
                finished.append(expected[:, world])
                rewards[world] = []
        assert ("episode" in info) == ended.any()
        if ended.any():
            for place in (info, info["final_info"]) if mode == AutoresetMode.SAME_STEP else (info,):
                assert_array_equal(place["_episode"], ended)
                assert_allclose([place["episode"]["r"], place["episode"]["l"]], expected, rtol=1e-12)
                assert not place["episode"]["t"][~ended].any()
    assert envs.episode_count == len(finished)
    assert_allclose(np.transpose([envs.return_queue, envs.length_queue]), finished[-4:], rtol=1e-12)
    assert len(envs.time_queue) == 4


@pytest.mark.parametrize("count", [1, 67, 1009, 1024])
def test_observations_are_those_of_gymnasiums_wrapper(count):
    ours = NormalizeObservation(make("NextStep", count=count))
    reference = theirs.NormalizeObservation(make("NextStep", "float64", count))
    for result, expected in zip(run(ours), run(reference), strict=True):
        assert_allclose(result[0], expected[0], rtol=1e-3, atol=1e-3)


def test_episode_statistics_can_be_turned_into_a_list_of_dicts():
    infos = run(theirs.DictInfoToList(RecordEpisodeStatistics(make("NextStep"))), 5)[-1][4]
    assert 5 in [info["episode"]["l"] for info in infos if "episode" in info]


class Replaced(VectorWrapper):
    """Gives `values` as every world's observation and reward."""

    values = np.zeros(COUNT, np.float32)

    def step(self, actions):
        _, _, terminated, truncated, _ = self.env.step(actions)
        return np.repeat(self.values[:, None], 9, 1), self.values, terminated, truncated, {}


@pytest.mark.parametrize(("mean", "deviation"), [(1e4, 0.1), (0, 1e30)])
def test_values_far_from_zero_keep_their_variance(mean, deviation):
    inner, expected = Replaced(make()), RunningMeanStd(shape=())
    inner.reset(seed=0)
    envs = NormalizeObservation(inner)
    envs.obs_rms.count = expected.count = 1e-20  # Otherwise the prior's mean of 0 outweighs the spread.
    for values in np.random.default_rng(0).normal(mean, deviation, (20, COUNT)).astype(np.float32):
        inner.values = values
        expected.update(values.astype(np.float64))
        observations = envs.step(np.zeros((COUNT, 1)))[0]
    assert_allclose(envs.obs_rms.var, expected.var, rtol=1e-4)
    assert_allclose(observations[:, 0], (values - expected.mean) / np.sqrt(expected.var), atol=1e-4)


@every_normaliser
def test_a_value_that_is_not_finite_is_refused_before_it_reaches_the_statistics(wrapper):
    inner = Replaced(make())
    envs = wrapper(inner)
    run(envs, 2)
    before, inner.values = statistics_of(envs), np.array([0, 1, np.nan, 3, 4, 5], np.float32)
    with pytest.raises(ValueError, match="not finite"):
        envs.step(np.zeros((COUNT, 1)))
    assert_same_bits(statistics_of(envs), before)


@every_normaliser
def test_frozen_and_loaded_statistics_give_the_same_bits(wrapper, tmp_path):
    trained, loaded, path = wrapper(make(), clip=5), wrapper(make(), clip=5), tmp_path / "statistics"
    run(trained)
    trained.save(path)
    assert list(tmp_path.iterdir()) == [path]
    loaded.load(path)
    trained.update_running_mean = loaded.update_running_mean = False
    before = statistics_of(trained)
    assert before[2] > 12 * COUNT
    assert_same_bits(run(loaded), run(trained))
    assert_same_bits(statistics_of(trained), before)
    trained.update_running_mean = loaded.update_running_mean = True
    assert_same_bits(run(loaded), run(trained))
    assert statistics_of(loaded)[2] > before[2]


def version_one(**changes):
    """The format, which files that users have saved depend on."""
    arrays = {"format": "phyz-env observation statistics", "version": 1, "epsilon": 1e-8, "clip": np.inf}
    arrays |= {"mean": np.arange(9.0), "var": np.full(9, 4.0), "count": 100.0} | changes
    return {name: values for name, values in arrays.items() if values is not None}


def test_a_file_of_version_one(tmp_path):
    np.savez(tmp_path / "old.npz", **version_one())
    envs = NormalizeObservation(make())
    envs.load(tmp_path / "old.npz")
    envs.update_running_mean = False
    assert_allclose(envs.reset(seed=0)[0], (make().reset(seed=0)[0] - np.arange(9)) / 2, atol=1e-6)
    envs.save(tmp_path / "new.npz")
    with np.load(tmp_path / "new.npz") as saved:
        np.testing.assert_equal(dict(saved), version_one())


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "is not a file of"),
        (b"some text", "is not a file of"),
        (version_one(mean=np.array([{}] * 9)), "is not a file of.*pickle"),
        (version_one(format="phyz-env reward statistics"), "its format is phyz-env reward"),
        (version_one(version=2), "has version 2"),
        (version_one(var=None), "no numbers named 'var'"),
        (version_one(count="many"), "no numbers named 'count'"),
        (version_one(mean=np.zeros(3)), r"shape \(9,\), got \(3,\)"),
        (version_one(clip=10), "saved with clip=10"),
        (version_one(mean=np.full(9, np.nan)), "finite"),
        (version_one(var=-np.ones(9)), "negative variance"),
        (version_one(count=0), "positive count"),
    ],
)
def test_a_bad_file_changes_nothing(tmp_path, contents, message):
    path, envs = tmp_path / "bad.npz", NormalizeObservation(make())
    if isinstance(contents, bytes):
        path.write_bytes(contents)
    else:
        np.savez(path, **contents)
    before = statistics_of(envs)
    with pytest.raises(ValueError, match=message):
        envs.load(path)
    assert_same_bits(statistics_of(envs), before)


@pytest.mark.parametrize(
    ("wrapper", "keywords", "kind"),
    [
        (NormalizeObservation, {"epsilon": 0}, ValueError),
        (NormalizeObservation, {"clip": -1}, ValueError),
        (NormalizeObservation, {"clip": True}, TypeError),
        (NormalizeReward, {"gamma": 1.5}, ValueError),
        (NormalizeReward, {"clip": np.nan}, ValueError),
        (RecordEpisodeStatistics, {"buffer_length": 0}, ValueError),
    ],
)
def test_bad_keywords(wrapper, keywords, kind):
    with pytest.raises(kind, match=next(iter(keywords))):
        wrapper(make(), **keywords)
