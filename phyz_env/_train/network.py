"""The learner's parts. Each changes its tensors in place and never waits for the device, as a CUDA graph needs."""

import math
from collections.abc import Callable, Sequence

import torch
from torch.nn import functional

from phyz_env._train.interface import OBSERVATION_CLIP, layer_shapes

_BETAS, _EPSILON = (0.9, 0.999), 1e-8
_EAGER_CALLS = 3


class Network:
    """A multilayer perceptron in one vector, with its own Adam.

    `torch.optim` is not used, since building an optimiser imports torch's compiler, which takes seconds.
    """

    def __init__(
        self, sizes: Sequence[int], last_gain: float, rate: float, generator: torch.Generator, device: str
    ) -> None:
        self._shapes = layer_shapes(sizes)
        parts = [torch.zeros(shape) for shape in self._shapes]
        for weight in parts[::2]:
            torch.nn.init.orthogonal_(weight, last_gain if weight is parts[-2] else math.sqrt(2), generator)
        self.weights = torch.cat([part.flatten() for part in parts]).to(device).requires_grad_()
        self.rate, self._count = torch.full((), rate, device=device), torch.zeros((), device=device)
        self._first, self._second = torch.zeros_like(self.weights), torch.zeros_like(self.weights)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        """`x` may end in extra columns of zeros."""
        parts = self.weights.split([math.prod(shape) for shape in self._shapes])
        first, bias, *others = (part.view(shape) for part, shape in zip(parts, self._shapes, strict=True))
        x = functional.linear(x, functional.pad(first, (0, x.shape[-1] - first.shape[1])), bias)
        for weight, bias in zip(others[::2], others[1::2], strict=True):
            x = functional.linear(functional.silu(x), weight, bias)
        return x

    def descend(self, gradient: torch.Tensor) -> None:
        self._count.add_(1)
        self._first.lerp_(gradient, 1 - _BETAS[0])
        self._second.lerp_(gradient.square(), 1 - _BETAS[1])
        first_share, second_share = (-torch.expm1(self._count * math.log(beta)) for beta in _BETAS)
        spread = (self._second / second_share).sqrt_().add_(_EPSILON)
        self.weights.detach().sub_(self._first / spread * (self.rate / first_share))

    def state(self) -> dict[str, torch.Tensor]:
        adam = {"rate": self.rate, "count": self._count, "first": self._first, "second": self._second}
        return {"weights": self.weights.detach()} | adam


class Moments:
    """The mean and deviation of all batches so far, which must be of one size and have two leading axes."""

    def __init__(self, shape: tuple[int, ...], device: str) -> None:
        self.mean, self.variance = torch.zeros(shape, device=device), torch.ones(shape, device=device)
        self._count = torch.zeros((), device=device)

    def add(self, batch: torch.Tensor) -> None:
        variance, mean = torch.var_mean(batch, (0, 1), correction=0)
        share, shift = 1 / self._count.add_(1), mean - self.mean
        self.mean.add_(share * shift)
        self.variance.copy_((1 - share) * (self.variance + share * shift**2) + share * variance)

    @property
    def std(self) -> torch.Tensor:
        return (self.variance + 1e-4).sqrt()

    def normalised(self, batch: torch.Tensor) -> torch.Tensor:
        return (batch - self.mean).div_(self.std).clamp_(-OBSERVATION_CLIP, OBSERVATION_CLIP)

    def state(self) -> dict[str, torch.Tensor]:
        return {"mean": self.mean, "variance": self.variance, "count": self._count}


class CudaGraph:
    """Calls a function a few times, so that CUDA's libraries are set up, then records its kernels and replays those."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function, self._calls = function, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def __call__(self) -> None:
        self._calls += 1
        if self._calls <= _EAGER_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._function()
            torch.cuda.current_stream().wait_stream(self._stream)
            return
        if self._calls == _EAGER_CALLS + 1:
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._function()  # Recording runs nothing.
        self._graph.replay()
