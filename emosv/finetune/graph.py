"""An ONNX graph that torch can train. The result is the same graph with other weights."""

from collections.abc import Mapping
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor

from emosv.errors import EmosvError
from emosv.finetune.operators import OPERATORS
from emosv.frontend.conventions import WHOLE_CONVENTION, Convention, as_words
from emosv.types import Array

OLDEST_OPSET = 11
# The inputs of each kind of layer that are its weights.
WEIGHTS = dict.fromkeys(
    (
        "Conv",
        "Gemm",
        "MatMul",
        "PRelu",
        "BatchNormalization",
        "LayerNormalization",
        "InstanceNormalization",
    ),
    slice(1, 3),
)


def _tensor(stored: onnx.TensorProto) -> Tensor:
    return torch.from_numpy(numpy_helper.to_array(stored).copy())


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    attributes: dict[str, Any] = (
        {"num_outputs": len(node.output)} if node.op_type == "Split" else {}
    )
    for attribute in node.attribute:
        match value := onnx.helper.get_attribute_value(attribute):
            case onnx.TensorProto():
                value = _tensor(value)
            case bytes():
                value = value.decode()
        attributes[attribute.name] = value
    return attributes


def with_convention(model: bytes, convention: Convention) -> bytes:
    """Return the encoder with its input stated in its metadata, beside what its makers wrote."""
    loaded = onnx.load_from_string(model)
    metadata = {entry.key: entry.value for entry in loaded.metadata_props}
    onnx.helper.set_model_props(
        loaded, metadata | {WHOLE_CONVENTION: " ".join(as_words(convention))}
    )
    return loaded.SerializeToString()


class Graph:
    """`frozen_share` of the weight tensors, from the input on, are not trained."""

    def __init__(self, model: bytes, frozen_share: float, device: torch.device) -> None:
        self._model, self._device = onnx.load_from_string(model), device
        graph = self._model.graph
        if unknown := sorted({node.op_type for node in graph.node} - OPERATORS.keys()):
            raise EmosvError(f"fine-tuning lacks the encoder's operator(s) {', '.join(unknown)}")
        if any(
            not each.domain and each.version < OLDEST_OPSET for each in self._model.opset_import
        ):
            raise EmosvError(f"fine-tuning needs an encoder of opset {OLDEST_OPSET} or later")
        self._nodes = [
            (OPERATORS[node.op_type], list(node.input), _attributes(node), list(node.output))
            for node in graph.node
        ]
        self._stored = {each.name: self._placed(_tensor(each)) for each in graph.initializer}
        inputs = (
            name
            for node in graph.node
            if node.op_type in WEIGHTS
            for name in node.input[WEIGHTS[node.op_type]]
        )
        names = list(dict.fromkeys(name for name in inputs if name in self._stored))
        trained = names[int(frozen_share * len(names)) :]
        if not trained:
            raise EmosvError("the encoder has no weights that fine-tuning can train")
        self.weights = {name: self._stored[name].requires_grad_() for name in trained}

    def _placed(self, tensor: Tensor) -> Tensor:
        """Sizes and indices stay on the CPU, where Python reads them."""
        return tensor.to(self._device) if tensor.is_floating_point() else tensor

    def _run(self, operator: Any, inputs: list[Tensor | None], attributes: dict[str, Any]) -> Any:
        if self._device.type != "cpu" and any(
            x is not None and x.is_floating_point() for x in inputs
        ):
            # A mask joins the numbers that it is applied to.
            inputs = [
                x.to(self._device) if x is not None and x.dtype == torch.bool else x for x in inputs
            ]
        return operator(*inputs, **attributes)

    def __call__(self, feed: Mapping[str, Array]) -> Tensor:
        """Return the last output, with a row for each input of the batch."""
        values = self._stored | {
            name: self._placed(torch.from_numpy(x)) for name, x in feed.items()
        }
        for operator, inputs, attributes, outputs in self._nodes:
            made = self._run(
                operator, [values[name] if name else None for name in inputs], attributes
            )
            results = made if isinstance(made, tuple) else [made]
            values.update(zip(outputs, map(self._placed, results), strict=False))
        return values[self._model.graph.output[-1].name].flatten(1)

    def to_onnx(self) -> bytes:
        for stored in self._model.graph.initializer:
            if (weight := self.weights.get(stored.name)) is not None:
                stored.CopyFrom(numpy_helper.from_array(weight.detach().cpu().numpy(), stored.name))
        return self._model.SerializeToString()
