"""Batches, which record tensor operations and then run them in one submit."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from phyz_env._gpu import runtime
from phyz_env._gpu.arrays import ShapeLike
from phyz_env._gpu.commands import Command, check_device, join
from phyz_env._gpu.device import Device
from phyz_env._gpu.errors import DeviceMismatchError, ReleasedError
from phyz_env._gpu.host import fresh_copy
from phyz_env._gpu.kernel import Kernel
from phyz_env._gpu.tensor import Storage, Tensor
from phyz_env.compute import _elementwise
from phyz_env.compute._matmul import matmul
from phyz_env.compute._operands import (
    Data,
    Operand,
    as_constant,
    as_operand,
    check_bindable,
    check_out,
    on_device,
)

_GELUS = {"tanh": "gelu", "none": "gelu_erf"}


class Batch:
    """A recording of float32 operations. `Device.batch` makes one, and one thread at a time may use it.

    Recording checks the arguments and computes nothing. An operand is a Tensor, which each `execute` reads
    anew, or an array, which is uploaded at once. An operation gives a new tensor, or the `out` that it fills.
    """

    def __init__(self, device: Device) -> None:
        runtime.check_usable(device)
        self.device = device
        self._recorded: list[Command] = []
        self._joined: Command | None = None
        self._operations = 0
        self._owned: list[Tensor] = []
        self._awaiting: list[Storage] = []
        self._closed = False
        weakref.finalize(self, _stop_awaiting, self._awaiting).atexit = False

    @property
    def num_operations(self) -> int:
        """The operations recorded. An upload is not one."""
        return self._operations

    @property
    def num_buffers(self) -> int:
        """The tensors that `upload` and the operations have made, which `close` releases."""
        return len(self._owned)

    def upload(self, array: Data) -> Tensor:
        """A tensor with a copy of `array` as it is now. A Tensor is given back as it is."""
        self._check()
        if isinstance(array, Tensor):
            runtime.check_tensor(self.device, array, "array")
            return array
        self._owned.append(self.device.tensor(array))
        return self._owned[-1]

    def relu(self, x: Data, *, out: Tensor | None = None) -> Tensor:
        return self._activate("relu", x, out)

    def sigmoid(self, x: Data, *, out: Tensor | None = None) -> Tensor:
        return self._activate("sigmoid", x, out)

    def tanh(self, x: Data, *, out: Tensor | None = None) -> Tensor:
        return self._activate("tanh", x, out)

    def swish(self, x: Data, *, out: Tensor | None = None) -> Tensor:
        """x sigmoid(x), which torch calls SiLU."""
        return self._activate("swish", x, out)

    def gelu(self, x: Data, approximate: str = "tanh", *, out: Tensor | None = None) -> Tensor:
        """GELU by its tanh formula, or by erf with `approximate="none"`, which is torch's default."""
        if not isinstance(approximate, str) or approximate not in _GELUS:
            raise ValueError(f"approximate must be one of {list(_GELUS)}, got {approximate!r}")
        return self._activate(_GELUS[approximate], x, out)

    def scale(self, x: Data, c: float, *, out: Tensor | None = None) -> Tensor:
        return self._with_constants("scale", x, [as_constant(c, "c")], out)

    def clip(self, x: Data, lo: float, hi: float, *, out: Tensor | None = None) -> Tensor:
        bounds = [as_constant(lo, "lo"), as_constant(hi, "hi")]
        if float(lo) > float(hi):
            raise ValueError(f"lo must not exceed hi, got lo={lo} and hi={hi}")
        return self._with_constants("clip", x, bounds, out)

    def add(self, x: Data, y: Data, *, out: Tensor | None = None) -> Tensor:
        """x + y, where y has the shape of x or of its trailing axes."""
        return self._combine("add", x, y, out)

    def sub(self, x: Data, y: Data, *, out: Tensor | None = None) -> Tensor:
        """x - y, where y has the shape of x or of its trailing axes."""
        return self._combine("sub", x, y, out)

    def mul(self, x: Data, y: Data, *, out: Tensor | None = None) -> Tensor:
        """x * y, where y has the shape of x or of its trailing axes."""
        return self._combine("mul", x, y, out)

    def dot(self, x: Data, y: Data, *, out: Tensor | None = None) -> Tensor:
        """The sum of x * y over two equal shapes, with shape ()."""
        inputs = self._operands("dot", x=x, y=y)
        left, right = inputs["x"].shape, inputs["y"].shape
        if left != right:
            raise ValueError(f"dot needs x and y of one shape, got {left} and {right}")
        return self._apply("dot", inputs, (), out, _elementwise.dot)

    def matmul(self, x: Data, y: Data, *, out: Tensor | None = None) -> Tensor:
        """The product of an (M, K) and a (K, N) matrix."""
        inputs = self._operands("matmul", x=x, y=y)
        left, right = inputs["x"].shape, inputs["y"].shape
        if len(left) != 2 or len(right) != 2 or left[1] != right[0]:
            raise ValueError(f"matmul needs x of shape (M, K) and y of shape (K, N), got {left} and {right}")
        return self._apply("matmul", inputs, (left[0], right[1]), out, matmul)

    def linear(self, x: Data, weight: Data, bias: Data | None = None, *, out: Tensor | None = None) -> Tensor:
        """x weight^T + bias, for x of shape (..., in) and weight of shape (out, in), as in torch."""
        inputs = self._operands("linear", x=x, weight=weight, **({} if bias is None else {"bias": bias}))
        left, right = inputs["x"].shape, inputs["weight"].shape
        if len(right) != 2 or left[-1:] != right[1:]:
            raise ValueError(f"linear needs x of shape (..., in) and weight of shape (out, in), got {left} and {right}")
        if bias is not None and inputs["bias"].shape != right[:1]:
            raise ValueError(f"linear needs a bias of shape {right[:1]} for weight {right}, got {inputs['bias'].shape}")

        def bind(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, out: Tensor) -> list[Command]:
            return matmul(x, weight, out, transposed=True, bias=bias)

        return self._apply("linear", inputs, (*left[:-1], right[0]), out, bind)

    def call(
        self,
        kernel: Kernel,
        *bindings: Any,
        n: ShapeLike | None = None,
        workgroups: ShapeLike | None = None,
        indirect: Tensor | None = None,
        fold: bool = False,
    ) -> None:
        """Records a call of a kernel, with the kernel's own arguments. Writable bindings must be Tensors."""
        self._check()
        if not isinstance(kernel, Kernel):
            raise TypeError(f"kernel must come from Device.kernel, got {type(kernel).__name__}")
        entry = runtime.entry_point(kernel)
        if entry.device is not self.device:
            raise DeviceMismatchError(f"kernel must be on {self.device!r}, but is on {entry.device!r}")
        command = entry.bind(*bindings, n=n, workgroups=workgroups, indirect=indirect, fold=fold)
        self._record([command], entry.outputs(bindings), entry.label)

    def execute(self, wait: bool = False) -> None:
        """Runs all that is recorded, in one submit, on the inputs' current contents. It can be repeated."""
        runtime.submit(self.device, self._commands())
        self._awaiting.clear()
        if wait:
            self.device.synchronize()

    @overload
    def read(self, tensor: Tensor, /) -> NDArray[Any]: ...

    @overload
    def read(self, *tensors: Tensor) -> tuple[NDArray[Any], ...]: ...

    def read(self, *tensors: Tensor) -> NDArray[Any] | tuple[NDArray[Any], ...]:
        """Downloads tensors with one submit and one wait. Gives an array for one, and otherwise a tuple."""
        self._check()
        for i, tensor in enumerate(tensors):
            runtime.check_tensor(self.device, tensor, f"tensors[{i}]")
        with runtime.submit_read(self.device, (), tensors) as mapped:
            arrays = tuple(fresh_copy(array) for array in mapped)
        return arrays[0] if len(arrays) == 1 else arrays

    def close(self) -> None:
        """Releases the tensors that the batch made, and no others. A second call does nothing."""
        self._closed = True
        _stop_awaiting(self._awaiting)
        for tensor in reversed(self._owned):
            runtime.storage(tensor).release("the close of its batch")
        self._owned, self._recorded, self._joined, self._operations = [], [], None, 0

    def __enter__(self) -> Self:
        self._check()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check(self) -> None:
        runtime.check_usable(self.device)
        if self._closed:
            raise ReleasedError("the batch was used after its close")

    def _record(self, commands: Sequence[Command], outputs: Sequence[Tensor], name: str) -> None:
        """Appends bound commands as one operation called `name`, whose `outputs` then await `execute`."""
        self._check()
        for command in commands:
            check_device(self.device, command)
        storages = [runtime.storage(tensor) for tensor in outputs]
        # The last command stands for outputs that no dispatch writes, such as empty ones.
        self._recorded += [*commands, Command(self.device, (), (), storages, (), 0)]
        self._joined = None
        self._operations += 1
        self._awaiting += storages
        for storage in storages:
            storage.awaits = name

    def _adopt(self, tensor: Tensor) -> None:
        """Adds a result to the tensors that `close` releases."""
        self._owned.append(tensor)

    def _commands(self) -> list[Command]:
        """All that is recorded, for a submit that may hold other work too."""
        self._check()
        if self._joined is None:
            self._joined = join(self.device, self._recorded)
        return [self._joined]

    def _operands(self, operation: str, **given: Data) -> dict[str, Operand]:
        self._check()
        operands = {}
        for name, data in given.items():
            operands[name] = as_operand(self.device, data, f"{name} of {operation}")
            check_bindable(self.device, operands[name].shape, f"{name} of {operation}")
        return operands

    def _apply(
        self,
        name: str,
        inputs: Mapping[str, Operand],
        shape: tuple[int, ...],
        out: Tensor | None,
        bind: Callable[..., Sequence[Command]],
    ) -> Tensor:
        """Records `bind(*inputs, out=result)`, once the inputs are on the device."""
        check_bindable(self.device, shape, f"the result of {name}")
        if out is not None:
            check_out(self.device, out, shape, inputs)
        result = self.device.empty(shape) if out is None else out
        try:
            commands = bind(*(on_device(self.device, operand) for operand in inputs.values()), out=result)
        except BaseException:
            if out is None:
                result.release()
            raise
        self._record(commands, [result], name)
        if out is None:
            self._adopt(result)
        return result

    def _activate(self, name: str, x: Data, out: Tensor | None) -> Tensor:
        inputs = self._operands(name, x=x)
        return self._apply(name, inputs, inputs["x"].shape, out, partial(_elementwise.activate, name))

    def _with_constants(self, name: str, x: Data, constants: list[np.float32], out: Tensor | None) -> Tensor:
        def bind(x: Tensor, out: Tensor) -> list[Command]:
            values = on_device(self.device, np.array(constants), uniform=True)
            return _elementwise.combine(name, x, values, out)

        inputs = self._operands(name, x=x)
        return self._apply(name, inputs, inputs["x"].shape, out, bind)

    def _combine(self, name: str, x: Data, y: Data, out: Tensor | None) -> Tensor:
        inputs = self._operands(name, x=x, y=y)
        left, right = inputs["x"].shape, inputs["y"].shape
        if len(right) > len(left) or left[len(left) - len(right) :] != right:
            raise ValueError(f"{name} needs y to have the shape of x or of its trailing axes, got {left} and {right}")
        return self._apply(name, inputs, left, out, partial(_elementwise.combine, name))


def _stop_awaiting(storages: list[Storage]) -> None:
    """Makes tensors readable again if they have contents and their batch will never run."""
    for storage in storages:
        if not storage.blank:
            storage.awaits = None
    storages.clear()
