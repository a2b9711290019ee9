"""An evaluator for Core ML's ML Program operations, for machines without Apple's runtime.

It reads only the saved program and its stored weights. Each operation computes in float32, and its result is rounded to
the type that the program declares, so fp16 loses precision and overflows as it would between layers on a device.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from coremltools.converters.mil import Function, Operation, Var
from coremltools.converters.mil.mil import types
from torch import Tensor
from torch.nn import functional as F

from portion_toolkit.errors import InputError

_DTYPES = {"fp16": torch.float16, "fp32": torch.float32, "int8": torch.int8, "uint8": torch.uint8, "int32": torch.int32}


def _along(values: Tensor, axis: Tensor | None, rank: int) -> Tensor:
    """A scale or zero point, shaped to broadcast along its axis."""
    return values if axis is None or values.ndim == 0 else values.view(-1, *[1] * (rank - 1 - int(axis) % rank))


def _quantize(
    input: Tensor, scale: Tensor, output_dtype: str, zero_point: Tensor | None = None, axis: Tensor | None = None
) -> Tensor:
    codes = (input / _along(scale, axis, input.ndim)).round()
    if zero_point is not None:
        codes += _along(zero_point, axis, input.ndim)
    limits = torch.iinfo(_DTYPES[output_dtype])
    return codes.clamp(limits.min, limits.max)


def _dequantize(input: Tensor, scale: Tensor, zero_point: Tensor | None = None, axis: Tensor | None = None) -> Tensor:
    zero = 0 if zero_point is None else _along(zero_point, axis, input.ndim)
    return (input.float() - zero) * _along(scale, axis, input.ndim)


def _conv(
    x: Tensor,
    weight: Tensor,
    strides: Tensor,
    pad_type: str,
    pad: Tensor,
    dilations: Tensor,
    groups: Tensor,
    bias: Tensor | None = None,
) -> Tensor:
    return F.conv2d(_padded(x, pad_type, pad, 0), weight, bias, strides.tolist(), 0, dilations.tolist(), int(groups))


def _padded(x: Tensor, pad_type: str, pad: Tensor, value: float) -> Tensor:
    if pad_type not in ("custom", "valid"):
        raise InputError(f"The Core ML evaluator does not know {pad_type} padding.")
    top, bottom, left, right = pad.tolist() if pad_type == "custom" else (0, 0, 0, 0)
    return F.pad(x, (left, right, top, bottom), value=value)


def _max_pool(
    x: Tensor, kernel_sizes: Tensor, strides: Tensor, pad_type: str, pad: Tensor, ceil_mode: Tensor
) -> Tensor:
    padded = _padded(x, pad_type, pad, -torch.inf)
    return F.max_pool2d(padded, kernel_sizes.tolist(), strides.tolist(), ceil_mode=bool(ceil_mode))


def _avg_pool(
    x: Tensor,
    kernel_sizes: Tensor,
    strides: Tensor,
    pad_type: str,
    pad: Tensor,
    exclude_padding_from_average: Tensor,
    ceil_mode: Tensor,
) -> Tensor:
    both = (
        _padded(x, pad_type, pad, 0),
        _padded(torch.ones_like(x), pad_type, pad, 1 - int(exclude_padding_from_average)),
    )
    total, count = (F.avg_pool2d(each, kernel_sizes.tolist(), strides.tolist(), 0, bool(ceil_mode)) for each in both)
    return total / count


def _layer_norm(
    x: Tensor, axes: Tensor, epsilon: Tensor, gamma: Tensor | None = None, beta: Tensor | None = None
) -> Tensor:
    own = axes.tolist()
    last = list(range(-len(own), 0))
    moved = x.movedim(own, last)
    return F.layer_norm(moved, moved.shape[-len(own) :], gamma, beta, float(epsilon)).movedim(last, own)


def _concat(values: list[Tensor], axis: int, interleave: bool) -> Tensor:
    axis %= values[0].ndim
    return torch.stack(values, axis + 1).flatten(axis, axis + 1) if interleave else torch.cat(values, axis)


def _split(
    x: Tensor, axis: Tensor, num_splits: Tensor | None = None, split_sizes: Tensor | None = None
) -> Sequence[Tensor]:
    return x.chunk(int(num_splits or 1), int(axis)) if split_sizes is None else x.split(split_sizes.tolist(), int(axis))


_GELUS: dict[str, Callable[[Tensor], Tensor]] = {
    "EXACT": F.gelu,
    "TANH_APPROXIMATION": partial(F.gelu, approximate="tanh"),
    "SIGMOID_APPROXIMATION": lambda x: x * (1.702 * x).sigmoid(),
}


def _upsample_bilinear(
    x: Tensor, scale_factor_height: Tensor, scale_factor_width: Tensor, align_corners: Tensor
) -> Tensor:
    size = int(x.shape[-2] * scale_factor_height), int(x.shape[-1] * scale_factor_width)
    return F.interpolate(x, size, mode="bilinear", align_corners=bool(align_corners))


def _slice_by_index(x: Tensor, begin: Tensor, end: Tensor, **options: Tensor) -> Tensor:
    unset = torch.zeros_like(begin)
    masks = [options.pop(name, unset).tolist() for name in ("begin_mask", "end_mask", "squeeze_mask")]
    strides = options.pop("stride", unset + 1).tolist()
    index = [
        start if squeeze else slice(None if from_first else start, None if to_last else stop, stride)
        for start, stop, stride, from_first, to_last, squeeze in zip(
            begin.tolist(), end.tolist(), strides, *masks, strict=True
        )
    ]
    return x[tuple(index)]


# Parameters have MIL's own names, so that one we do not handle is an error too.
OPERATIONS: dict[str, Callable[..., Tensor | Sequence[Tensor]]] = {
    "abs": lambda x: x.abs(),
    "add": lambda x, y: x + y,
    "avg_pool": _avg_pool,
    "batch_norm": lambda x, mean, variance, epsilon, gamma=None, beta=None: F.batch_norm(
        x, mean, variance, gamma, beta, eps=float(epsilon)
    ),
    "cast": lambda x, dtype: x.to(_DTYPES[dtype]),
    "clip": lambda x, alpha, beta: x.clamp(float(alpha), float(beta)),
    "concat": lambda values, axis, interleave: _concat(values, int(axis), bool(interleave)),
    "constexpr_affine_dequantize": lambda quantized_data, **grid: _dequantize(quantized_data, **grid),
    "conv": _conv,
    "dequantize": _dequantize,
    "exp": lambda x: x.exp(),
    "expand_dims": lambda x, axes: torch.from_numpy(np.expand_dims(x.numpy(), axes.tolist())),
    "gelu": lambda x, mode: _GELUS[mode](x),
    "layer_norm": _layer_norm,
    "linear": lambda x, weight, bias=None: F.linear(x, weight, bias),
    "log": lambda x, epsilon: (x + epsilon).log(),
    "matmul": lambda x, y, transpose_x, transpose_y: (x.mT if transpose_x else x) @ (y.mT if transpose_y else y),
    "max_pool": _max_pool,
    "mul": lambda x, y: x * y,
    "quantize": _quantize,
    "reduce_max": lambda x, keep_dims, axes: x.amax(axes.tolist(), bool(keep_dims)),
    "reduce_mean": lambda x, keep_dims, axes=None: x.mean(None if axes is None else axes.tolist(), bool(keep_dims)),
    "reduce_sum": lambda x, keep_dims, axes=None: x.sum(None if axes is None else axes.tolist(), bool(keep_dims)),
    "real_div": lambda x, y: x / y,
    "relu": lambda x: x.relu(),
    "reshape": lambda x, shape: x.reshape(shape.tolist()),
    "sigmoid": lambda x: x.sigmoid(),
    "silu": lambda x: F.silu(x),
    "slice_by_index": _slice_by_index,
    "softmax": lambda x, axis: x.softmax(int(axis)),
    "softplus": lambda x: F.softplus(x),
    "split": _split,
    "sqrt": lambda x: x.sqrt(),
    "rsqrt": lambda x, epsilon: (x + epsilon).rsqrt(),
    "squeeze": lambda x, axes: x.squeeze(axes.tolist()),
    "stack": lambda values, axis: torch.stack(values, int(axis)),
    "sub": lambda x, y: x - y,
    "transpose": lambda x, perm: x.permute(perm.tolist()),
    "upsample_bilinear": _upsample_bilinear,
}


class Evaluator:
    def __init__(self, function: Function) -> None:
        if unknown := {op.op_type for op in function.operations} - {"const", *OPERATIONS}:
            raise InputError(f"The Core ML evaluator does not know these operations: {', '.join(sorted(unknown))}.")
        self.function = function
        self.constants: dict[str, Any] = {}
        self.steps: list[Callable[[dict[str, Any]], None]] = []
        for op in function.operations:
            if op.op_type == "const":
                self.constants[op.outputs[0].name] = _constant(op.outputs[0].val)
            elif op.op_type.startswith("constexpr"):
                _run(op, self.constants)
            else:
                self.steps.append(partial(_run, op))

    @torch.inference_mode()
    def __call__(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        values = self.constants | {name: _as_declared(inputs[name], var) for name, var in self.function.inputs.items()}
        for step in self.steps:
            step(values)
        return {var.name: values[var.name] for var in self.function.outputs}


def _run(op: Operation, values: dict[str, Any]) -> None:
    inputs = {
        name: values[given.name] if isinstance(given, Var) else [values[var.name] for var in given]
        for name, given in op.inputs.items()
    }
    results = OPERATIONS[op.op_type](**inputs)
    for result, output in zip([results] if isinstance(results, Tensor) else results, op.outputs, strict=True):
        values[output.name] = _as_declared(result, output)


def _as_declared(value: Tensor, var: Var) -> Tensor:
    if tuple(value.shape) != tuple(var.shape):
        raise InputError(f"The Core ML program declares {var.name} as {var.shape}, but it is {tuple(value.shape)}.")
    value = value.to(_DTYPES[types.builtin_to_string(var.dtype)])
    return value.float() if value.is_floating_point() else value


def _constant(value: Any) -> Tensor | str:
    if isinstance(value, str):
        return value
    tensor = torch.from_numpy(np.array(value))
    return tensor.float() if tensor.is_floating_point() else tensor
