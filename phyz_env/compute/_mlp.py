"""Multilayer perceptrons for inference, with one dispatch for each layer."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Command
from phyz_env._gpu.device import Device, resolve_device
from phyz_env._gpu.errors import DeviceMismatchError
from phyz_env._gpu.host import copy_into, fresh_copy
from phyz_env._gpu.tensor import Tensor, check_host_out
from phyz_env.compute._activations import check_activation
from phyz_env.compute._batch import Batch
from phyz_env.compute._matmul import matmul
from phyz_env.compute._operands import (
    BINDING_LIMIT,
    Data,
    Operand,
    as_operand,
    check_bindable,
    check_out,
    on_device,
)

_MAX_HIDDEN_BYTES = 256 << 20  # Of one layer's output. More rows than fit go through in several passes.
_ROW_ALIGNMENT = 64  # So many float32 rows of any width start a view at a multiple of 256 bytes.

_Layer = tuple[Operand, Operand | None]


class MLP:
    """Linear layers with an activation between them. A row's result does not depend on the other rows.

    Args:
        weights: A matrix of shape (out, in) for each layer, as in torch. Arrays are copied, and Tensors are
            used as they are.
        biases: A vector of shape (out,), or None, for each layer.
        activation: What follows each layer but the last: "relu", "sigmoid", "tanh", "swish", "gelu" (by the
            tanh formula), "gelu_erf" (torch's default GELU) or None.
        output_activation: What follows the last layer.
        device: By default, the device of the Tensors given, or else the default device.

    Attributes:
        sizes: The width of the input, and of each layer's output.
        weights, biases: The tensors that each call reads.
    """

    def __init__(
        self,
        weights: Sequence[Data],
        biases: Sequence[Data | None],
        activation: str | None = "tanh",
        output_activation: str | None = None,
        device: Device | int | str | None = None,
    ) -> None:
        check_activation(activation, "activation")
        check_activation(output_activation, "output_activation")
        weights, biases = list(weights), list(biases)
        if device is None:
            device = next((t.device for t in (*weights, *biases) if isinstance(t, Tensor)), None)
        self.device = resolve_device(device)
        layers = _check_layers(self.device, weights, biases)
        self.sizes: tuple[int, ...] = _sizes(layers)
        self.weights = tuple(self._keep(weight) for weight, _ in layers)
        self.biases = tuple(None if bias is None else self._keep(bias) for _, bias in layers)
        self._activations = (*[activation] * (len(layers) - 1), output_activation)

    @classmethod
    def from_state_dict(
        cls,
        state_dict: Mapping[str, Any],
        activation: str | None = "tanh",
        output_activation: str | None = None,
        device: Device | int | str | None = None,
    ) -> Self:
        """An MLP from the state dict of a torch module that holds only Linear layers, in order."""
        return cls(*_split_state_dict(state_dict), activation, output_activation, device)

    def load(self, weights: Sequence[Data], biases: Sequence[Data | None]) -> None:
        """Overwrites the parameters with others of the same shapes. Recorded calls see the new values."""
        layers = _check_layers(self.device, list(weights), list(biases))
        if _sizes(layers) != self.sizes:
            raise ValueError(f"weights must have the layer sizes {self.sizes}, got {_sizes(layers)}")
        writes = []
        for i, (weight, bias) in enumerate(layers):
            held = self.biases[i]
            if (bias is None) != (held is None):
                raise ValueError(f"biases[{i}] must {'' if held is None else 'not '}be None, as it was at first")
            writes.append((self.weights[i], weight))
            if held is not None and bias is not None:
                writes.append((held, bias))
        for pair in writes:
            for tensor in pair:
                if isinstance(tensor, Tensor):
                    runtime.check_live(tensor, filled=tensor is pair[1])
        for target, source in writes:
            target.write(source)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """As `load`, from a state dict such as `from_state_dict` takes."""
        self.load(*_split_state_dict(state_dict))

    @overload
    def __call__(self, obs: Tensor, out: None = None, batch: Batch | None = None) -> Tensor: ...

    @overload
    def __call__(self, obs: Data, out: Tensor, batch: Batch | None = None) -> Tensor: ...

    @overload
    def __call__(self, obs: Data, out: None = None, *, batch: Batch) -> Tensor: ...

    @overload
    def __call__(self, obs: ArrayLike, out: None = None, batch: None = None) -> NDArray[Any]: ...

    @overload
    def __call__(self, obs: Data, out: NDArray[Any], batch: None = None) -> NDArray[Any]: ...

    def __call__(self, obs: Data, out: Operand | None = None, batch: Batch | None = None) -> Operand:
        """The outputs for `obs`, of shape (..., sizes[0]): an array for an array, and a Tensor for a Tensor.

        With `out`, fills that and gives it back. With `batch`, records the call there and gives a Tensor.
        """
        device = self.device
        if batch is not None:
            if not isinstance(batch, Batch):
                raise TypeError(f"batch must come from Device.batch, got {type(batch).__name__}")
            batch._check()
            if batch.device is not device:
                raise DeviceMismatchError(f"batch must be on {device!r}, but is on {batch.device!r}")
        obs, shape = self._check_obs(obs)
        target = None
        if isinstance(out, np.ndarray) and batch is None:
            check_host_out(out, shape, np.dtype(np.float32))
        elif out is not None:
            target = self._check_out(out, shape, obs)

        if batch is None and isinstance(obs, Tensor):
            runtime.storage(obs).check_input("obs")
        to_host = batch is None and target is None and not (isinstance(obs, Tensor) and out is None)
        result = target or (runtime.scratch(device, shape) if to_host else device.empty(shape))
        commands = self._bind(on_device(device, obs), result)
        if batch is not None:
            batch._record(commands, [result], "MLP")
            if target is None:
                batch._adopt(result)
        elif to_host:
            with runtime.submit_read(device, commands, [result]) as (mapped,):
                if not isinstance(out, np.ndarray):
                    return fresh_copy(mapped)
                copy_into(out, mapped)
                return out
        else:
            runtime.submit(device, commands)
        return result

    def __repr__(self) -> str:
        return f"MLP(sizes={self.sizes}, device={self.device.info.name!r})"

    def _keep(self, parameter: Operand) -> Tensor:
        if isinstance(parameter, Tensor):
            return parameter
        tensor = runtime.permanent(self.device, parameter.shape)
        tensor.write(parameter)
        return tensor

    def _parameters(self) -> dict[str, Tensor]:
        weights = {f"weights[{i}]": weight for i, weight in enumerate(self.weights)}
        return weights | {f"biases[{i}]": bias for i, bias in enumerate(self.biases) if bias is not None}

    def _check_obs(self, obs: Data) -> tuple[Operand, tuple[int, ...]]:
        """`obs` as an operand, and the shape of its result."""
        for name, parameter in self._parameters().items():
            runtime.check_tensor(self.device, parameter, name)
        obs = as_operand(self.device, obs, "obs")
        if obs.shape[-1:] != self.sizes[:1]:
            raise ValueError(f"obs must have shape (..., {self.sizes[0]}), got {obs.shape}")
        return obs, (*obs.shape[:-1], self.sizes[-1])

    def _check_out(self, out: Any, shape: tuple[int, ...], obs: Operand) -> Tensor:
        check_out(self.device, out, shape, {"obs": obs, **self._parameters()})
        checked: Tensor = out
        return checked

    def _bind(self, obs: Tensor, out: Tensor) -> list[Command]:
        device, rows = self.device, math.prod(obs.shape[:-1])
        room = min(_MAX_HIDDEN_BYTES, device.limits[BINDING_LIMIT]) // (4 * max(1, *self.sizes))
        step = max(1, room // _ROW_ALIGNMENT) * _ROW_ALIGNMENT
        hidden = [runtime.scratch(device, (min(rows, step), width)) for width in self.sizes[1:-1]]
        commands: list[Command] = []
        for start in range(0, rows, step):
            window = partial(_rows, count=min(step, rows - start))
            values = [window(obs, start), *(window(tensor, 0) for tensor in hidden), window(out, start)]
            for i, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
                commands += matmul(
                    values[i],
                    weight,
                    values[i + 1],
                    transposed=True,
                    bias=bias,
                    activation=self._activations[i],
                )
        return commands


def check_input(mlp: MLP, obs: Tensor) -> None:
    """Checks that `obs` fits the MLP, and that none of its parameters was released."""
    mlp._check_obs(obs)


def forward_commands(mlp: MLP, obs: Tensor, out: Tensor) -> list[Command]:
    """The forward pass from `obs` to `out`, for any number of submits."""
    _, shape = mlp._check_obs(obs)
    return mlp._bind(obs, mlp._check_out(out, shape, obs))


def _rows(tensor: Tensor, start: int, count: int) -> Tensor:
    width = tensor.shape[-1]
    if tensor.shape == (count, width):
        return tensor
    return runtime.view(tensor, 4 * start * width, (count, width), np.float32)


def _sizes(layers: Sequence[_Layer]) -> tuple[int, ...]:
    return (layers[0][0].shape[1], *(weight.shape[0] for weight, _ in layers))


def _check_layers(device: Device, weights: Sequence[Data], biases: Sequence[Data | None]) -> list[_Layer]:
    if not weights or len(weights) != len(biases):
        raise ValueError(
            f"weights and biases must list the same one or more layers, got {len(weights)} and {len(biases)}"
        )
    layers: list[_Layer] = []
    for i, (given_weight, given_bias) in enumerate(zip(weights, biases, strict=True)):
        weight = _check_parameter(device, given_weight, f"weights[{i}]")
        if len(weight.shape) != 2:
            raise ValueError(f"weights[{i}] must have shape (out, in), got {weight.shape}")
        if layers and weight.shape[1] != (before := layers[-1][0].shape[0]):
            raise ValueError(f"layer {i} takes {weight.shape[1]} inputs, but layer {i - 1} gives {before}")
        bias = None if given_bias is None else _check_parameter(device, given_bias, f"biases[{i}]")
        if bias is not None and bias.shape != weight.shape[:1]:
            raise ValueError(f"biases[{i}] must have shape {weight.shape[:1]}, got {bias.shape}")
        layers.append((weight, bias))
    return layers


def _check_parameter(device: Device, data: Any, name: str) -> Operand:
    if hasattr(data, "detach"):  # A torch tensor, which may need a gradient or be on a GPU.
        data = data.detach().cpu().numpy()
    parameter = as_operand(device, data, name)
    check_bindable(device, parameter.shape, name)
    if isinstance(parameter, np.ndarray) and not np.isfinite(parameter).all():
        place = tuple(np.argwhere(~np.isfinite(parameter))[0].tolist())
        raise ValueError(f"{name} must be finite as float32, got {parameter[place]} at {place}")
    return parameter


def _split_state_dict(state_dict: Mapping[str, Any]) -> tuple[list[Any], list[Any]]:
    layers = [key.removesuffix("weight") for key in state_dict if key.rpartition(".")[2] == "weight"]
    linear = [layer for layer in layers if len(np.shape(state_dict[f"{layer}weight"])) == 2]
    known = {layer + kind for layer in linear for kind in ("weight", "bias")}
    if others := [key for key in state_dict if key not in known]:
        raise ValueError(f"state_dict must hold only the weights and biases of Linear layers, got {others}")
    return [state_dict[f"{layer}weight"] for layer in linear], [state_dict.get(f"{layer}bias") for layer in linear]
