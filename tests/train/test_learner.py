"""The parts of PPO's update, and what a CUDA graph needs of it."""

import numpy as np
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.optim.adam import adam
from torch.utils._python_dispatch import TorchDispatchMode

from phyz_env._train import ppo
from phyz_env._train.interface import Interface
from phyz_env._train.network import Moments, Network
from phyz_env._train.settings import Settings

INTERFACE = Interface({"actor": 3, "critic": 5}, (7, 6), np.float32([0, -np.inf]), np.float32([4, np.inf]), {})
SETTINGS = Settings("", steps=5, num_envs=7, epochs=2, minibatches=3, std_half_life=1)


def random_batch(seed):
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return torch.randn(shape, generator=generator)

    observations = {key: 2 + 3 * normal(6, 7, width) for key, width in INTERFACE.widths.items()}
    return ppo.Batch(observations, normal(5, 7, 2), normal(5, 7), *(normal(3, 5, 7) > 1))


def test_a_time_limit_bootstraps_from_the_final_observation_and_a_fall_does_not():
    values = torch.tensor([1.0, 2.0, 40.0, 800.0, 0.0])[:, None].expand(5, 3)  # 40 is of the final observation.
    terminated, ended = torch.zeros((2, 4, 3), dtype=bool)
    ended[1, 1:] = terminated[1, 2] = True
    ours = ppo.advantages(torch.ones(4, 3), values, terminated, ended, 0.5, 0.5)
    running = 19 + (361 - 799 / 4) / 4
    assert ours[:2].T.tolist() == [[1 + running / 4, running], [1 + 19 / 4, 19], [1 - 1 / 4, -1]]


def test_moments_are_those_of_all_batches():
    batches = np.random.default_rng(0).normal(size=(3, 4, 5, 2)) + np.arange(3)[:, None, None, None]
    moments = Moments((2,), "cpu")
    for batch in batches:
        moments.add(torch.from_numpy(batch).float())
    assert_allclose([moments.mean, moments.variance], [batches.mean((0, 1, 2)), batches.var((0, 1, 2))], rtol=1e-6)


def test_a_network_descends_as_torchs_adam():
    generator = torch.Generator().manual_seed(0)
    network = Network((3, 4, 2), 1.0, 0.01, generator, "cpu")
    theirs = network.weights.detach().clone()
    state = [torch.zeros_like(theirs)], [torch.zeros_like(theirs)], [], [torch.zeros(())]
    options = {"amsgrad": False, "maximize": False, "weight_decay": 0, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
    for gradient in torch.randn((20, len(theirs)), generator=generator):
        network.descend(gradient)
        adam([theirs], [gradient], *state, lr=0.01, **options)
    assert_allclose(network.weights.detach(), theirs, atol=1e-6)


def test_the_policy_acts_as_the_actor_does():
    learner, batch = ppo.Learner(INTERFACE, SETTINGS, "cpu"), random_batch(0)
    learner.update(batch, 1)
    raw = batch.observations["actor"]
    outputs = learner.actor((raw - raw.mean((0, 1))) / (raw.var((0, 1), correction=0) + 1e-4).sqrt()).detach().numpy()
    assert abs(outputs).max() > 0.01
    assert_allclose(learner.download()[0](raw.numpy()), outputs * [2, 1] + [2, 0], atol=1e-6)


def test_the_action_of_a_step_that_only_resets_teaches_nothing():
    def weights_after(changed):
        learner = ppo.Learner(INTERFACE, SETTINGS, "cpu")
        learner.update(batch._replace(actions=batch.actions + changed[..., None]), 1)
        return learner.actor.weights

    batch = random_batch(0)
    plain = weights_after(torch.zeros(5, 7))
    assert torch.equal(weights_after(batch.ignored), plain)
    assert not torch.equal(weights_after(~batch.ignored), plain)


class Recording(TorchDispatchMode):
    """As a CUDA graph, it repeats the operators of a call on the same memory and with the same constants."""

    def __init__(self, function):
        super().__init__()
        self.function, self.calls = function, []

    def __torch_dispatch__(self, operator, types, args=(), keywords=None):
        self.calls.append((operator, args, keywords or {}, operator(*args, **keywords or {})))
        return self.calls[-1][-1]

    def __call__(self):
        if not self.calls:
            with self:
                return self.function()
        with torch.no_grad():
            for operator, args, keywords, result in self.calls:
                if not operator.is_view:
                    result.copy_(operator(*args, **keywords))


def test_a_recorded_minibatch_step_learns_as_the_eager_one():
    eager, replayed = (ppo.Learner(INTERFACE, SETTINGS, "cpu") for _ in range(2))
    replayed._step = Recording(replayed._step)
    for number in (1, 2, 3):
        for learner in (eager, replayed):
            learner.update(random_batch(number), number)
    for name, array in eager.state().items():
        assert_array_equal(replayed.state()[name], array, name)


def test_an_update_never_waits_for_the_device():
    learner, batch = ppo.Learner(INTERFACE, SETTINGS, "cpu"), random_batch(0)
    (recording := Recording(lambda: learner.update(batch, 1)))()
    waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    assert [operator for operator, *_ in recording.calls if waits & set(operator.tags)] == []
    (recording := Recording(lambda: batch.rewards[batch.ignored].sum().item()))()
    assert sum(bool(waits & set(operator.tags)) for operator, *_ in recording.calls) == 2


def test_the_rehearsal_leaves_torchs_random_stream_alone():
    before = torch.get_rng_state()
    ppo.rehearse("cpu", 2)
    assert torch.equal(torch.get_rng_state(), before)
