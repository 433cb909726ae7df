"""ONNX's operators in torch, from opset 11 on.

Each takes a node's inputs in order, with None for one that is left out, and its attributes by name.
What an earlier opset gives as an attribute, a later one may give as an input of the same name.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor
from torch.nn import functional

NAMED_ALIKE = (
    *("Add", "Sub", "Mul", "Pow", "Neg", "Abs", "Exp", "Log", "Erf", "Relu", "Sigmoid", "Tanh"),
    *("Reciprocal", "Floor", "Ceil", "Greater", "Less", "Where"),
)

type Integers = Tensor | Sequence[int]


def _ints(values: Integers) -> list[int]:
    return values.flatten().tolist() if isinstance(values, Tensor) else list(values)


def _padded(x: Tensor, pads: Sequence[int], mode: str = "constant", value: Any = None) -> Tensor:
    """ONNX lists all the starts and then all the ends, of the last axes."""
    pairs = zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True)
    return functional.pad(x, [size for pair in reversed(list(pairs)) for size in pair], mode, value)


def pad(x: Tensor, pads: Integers, value: Tensor | None = None, mode: str = "constant") -> Tensor:
    if mode == "constant":
        return _padded(x, _ints(pads), value=None if value is None else value.item())
    # torch reflects only along the last axis of a signal.
    sizes, rows = _ints(pads), x.reshape(1, -1, x.shape[-1])
    if any(sizes[: x.ndim - 1] + sizes[x.ndim : -1]):
        raise NotImplementedError(f"Pad by {mode} on another axis than the last")
    ends = [sizes[x.ndim - 1], sizes[-1]]
    return _padded(rows, ends, mode.replace("edge", "replicate")).reshape(*x.shape[:-1], -1)


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    pads: Sequence[int] = (0, 0),
    strides: Any = 1,
    dilations: Any = 1,
    group: int = 1,
    **_: Any,
) -> Tensor:
    padding: Any = pads[: len(pads) // 2]
    if padding != pads[len(pads) // 2 :]:
        x, padding = _padded(x, pads), 0
    convolve = getattr(functional, f"conv{x.ndim - 2}d")
    return convolve(x, weight, bias, strides, padding, dilations, group)


def pool(
    kind: str,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    pads: Sequence[int] = (0, 0),
    strides: Any = 1,
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    **_: Any,
) -> Tensor:
    options = {"count_include_pad": bool(count_include_pad)} if kind == "avg" else {}
    window = getattr(functional, f"{kind}_pool{x.ndim - 2}d")
    padding = pads[: len(pads) // 2]
    return window(x, kernel_shape, strides, padding, ceil_mode=bool(ceil_mode), **options)


def batch_norm(x: Tensor, *parameters: Tensor, epsilon: float = 1e-5, **_: Any) -> Tensor:
    """The stored statistics stay, as a few emotional speakers would spoil them."""
    scale, bias, mean, variance = parameters
    return functional.batch_norm(x, mean, variance, scale, bias, eps=epsilon)


def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    **_: Any,
) -> Tensor:
    return functional.layer_norm(x, x.shape[axis:], scale, bias, epsilon)


def gemm(a: Tensor, b: Tensor, c: Tensor | None = None, **attributes: Any) -> Tensor:
    a, b = a.T if attributes.get("transA") else a, b.T if attributes.get("transB") else b
    product = attributes.get("alpha", 1) * (a @ b)
    return product if c is None else product + attributes.get("beta", 1) * c


def reduction(
    function: Callable[..., Tensor],
    x: Tensor,
    axes: Integers | None = None,
    keepdims: int = 1,
    **_: Any,
) -> Tensor:
    dims = range(x.ndim) if axes is None else _ints(axes)
    for dim in sorted((dim % x.ndim for dim in dims), reverse=True):
        x = function(x, dim=dim, keepdim=bool(keepdims))
    return x


def slice_(
    x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor:
    dims = range(len(starts)) if axes is None else _ints(axes)
    strides = [1] * len(starts) if steps is None else _ints(steps)
    for dim, start, end, step in zip(dims, _ints(starts), _ints(ends), strides, strict=True):
        kept = range(x.shape[dim])[start:end:step]
        x = (
            x.narrow(dim, kept.start, len(kept))
            if step == 1 and kept
            else gather(x, torch.tensor(kept, dtype=torch.int64), dim)
        )
    return x


def gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return x[(slice(None),) * (axis % x.ndim) + (indices,)]


def reshape(x: Tensor, shape: Tensor, allowzero: int = 0) -> Tensor:
    return x.reshape(
        [size or (0 if allowzero else x.shape[n]) for n, size in enumerate(_ints(shape))]
    )


def unsqueeze(x: Tensor, axes: Integers) -> Tensor:
    rank = x.ndim + len(dims := _ints(axes))
    return reduce(torch.unsqueeze, sorted(dim % rank for dim in dims), x)


def split(x: Tensor, split: Integers | None = None, *, axis: int = 0, num_outputs: int) -> Any:
    return x.chunk(num_outputs, axis) if split is None else x.split(_ints(split), axis)


def cast(x: Tensor, to: int, **_: Any) -> Tensor:
    return x.to(torch.from_numpy(np.empty(0, onnx.helper.tensor_dtype_to_np_dtype(to))).dtype)


def constant_of_shape(shape: Tensor, value: Tensor | None = None) -> Tensor:
    return (torch.zeros(()) if value is None else value.reshape(())).expand(_ints(shape))


OPERATORS: dict[str, Callable[..., Any]] = {
    # Layers
    "Conv": conv,
    "Gemm": gemm,
    "MatMul": torch.matmul,
    "Einsum": lambda *operands, equation: torch.einsum(equation, *operands),
    "BatchNormalization": batch_norm,
    "LayerNormalization": layer_norm,
    "InstanceNormalization": lambda x, scale, bias, epsilon=1e-5: functional.instance_norm(
        x, weight=scale, bias=bias, eps=epsilon
    ),
    "AveragePool": partial(pool, "avg"),
    "MaxPool": partial(pool, "max"),
    "GlobalAveragePool": lambda x: x.mean(tuple(range(2, x.ndim)), keepdim=True),
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "LeakyRelu": lambda x, alpha=0.01: functional.leaky_relu(x, alpha),
    "PRelu": lambda x, slope: torch.where(x < 0, slope * x, x),
    "Gelu": functional.gelu,
    "Softplus": functional.softplus,
    "Clip": lambda x, low=None, high=None: x.clamp(low, high),
    # Arithmetic
    **{name: getattr(torch, name.lower()) for name in NAMED_ALIKE},
    # A channel that a ReLU has silenced has no variance, and its root no finite gradient.
    "Sqrt": lambda x: x.clamp(min=1e-12).sqrt(),
    "Div": lambda a, b: torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc"),
    "Mod": lambda a, b, fmod=0: torch.fmod(a, b) if fmod else a % b,
    "Max": lambda *operands: reduce(torch.maximum, operands),
    "Min": lambda *operands: reduce(torch.minimum, operands),
    "Equal": torch.eq,
    "Not": torch.logical_not,
    "And": torch.logical_and,
    "ReduceMean": partial(reduction, torch.mean),
    "ReduceSum": partial(reduction, torch.sum),
    "ReduceProd": partial(reduction, torch.prod),
    "ReduceMax": partial(reduction, torch.amax),
    "ReduceMin": partial(reduction, torch.amin),
    "ReduceL2": partial(reduction, torch.linalg.vector_norm),
    # Shapes
    "Identity": lambda x: x,
    "Constant": lambda **value: torch.as_tensor(*value.values()),
    "ConstantOfShape": constant_of_shape,
    "Range": lambda start, end, step: torch.arange(start.item(), end.item(), step.item()),
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end], dtype=torch.int64),
    "Cast": cast,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Split": split,
    "Slice": slice_,
    "Gather": gather,
    "Pad": pad,
    "Reshape": reshape,
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Transpose": lambda x, perm=None: x.permute(perm or list(range(x.ndim))[::-1]),
    "Squeeze": lambda x, axes=None: x.squeeze() if axes is None else x.squeeze(_ints(axes)),
    "Unsqueeze": unsqueeze,
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, _ints(shape))),
    "Tile": lambda x, repeats: x.repeat(_ints(repeats)),
}
