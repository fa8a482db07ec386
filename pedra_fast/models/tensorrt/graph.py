"""Rewrites an exported graph for TensorRT, which takes its precision from the graph."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
from onnx import TensorProto, helper

from .weights import Weights

_HEAVY = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
# These are as safe in half precision as their input. Normalisation, positions, sampling and ranking
# are not, and stay in float32 like every operator that is not named here.
_FOLLOWING = {
    *("Add", "Sub", "Mul", "Div", "Relu", "Gelu", "Erf", "Sigmoid", "Softmax"),
    *("MaxPool", "AveragePool", "Concat", "Split", "Slice", "Reshape", "Transpose"),
    *("Flatten", "Squeeze", "Unsqueeze", "Expand", "Identity"),
}
_BEFORE_HEADS = {"Conv", "LayerNormalization"}


def prepared_graph(
    path: Path, shapes: Mapping[str, tuple[int, ...]], half: bool, folder: Path
) -> bytes:
    """`shapes` fixes each input but for its first axis. Inputs and outputs keep their types.

    Weights that lie beside the graph are written anew in `folder`.
    """
    model, weights = onnx.load(path, load_external_data=False), Weights(path.parent, folder)
    for value in model.graph.input:
        for axis, length in zip(
            value.type.tensor_type.shape.dim[1:], shapes[value.name], strict=True
        ):
            axis.dim_value = length
    _widen_bytes(model.graph)
    del model.graph.value_info[:]
    if half:
        model = onnx.shape_inference.infer_shapes(model)
        _Halving(model.graph, weights).apply()
        del model.graph.value_info[:]
    weights.carry_over(model.graph)
    return bytes(model.SerializeToString())


def _widen_bytes(graph: Any) -> None:
    """TensorRT can do nothing with uint8 but cast it, not even transpose it first."""
    for value in graph.input:
        if value.type.tensor_type.elem_type == TensorProto.UINT8:
            wide = f"{value.name}/widened"
            for node in graph.node:
                node.input[:] = [wide if name == value.name else name for name in node.input]
            graph.node.insert(
                0, helper.make_node("Cast", [value.name], [wide], to=TensorProto.FLOAT)
            )


def _values_of_heads(graph: Any) -> set[str]:
    """What lies between the outputs and the last layers of the body. In half precision, a box would
    move in steps of half a pixel."""
    values = {output.name for output in graph.output}
    for node in reversed(graph.node):
        if node.op_type not in _BEFORE_HEADS and values.intersection(node.output):
            values.update(node.input if node.op_type != "Shape" else ())
    return values


class _Halving:
    """Walks the nodes in order, and casts a value where it is first needed in another precision."""

    def __init__(self, graph: Any, store: Weights) -> None:
        self._graph, self._store, self._nodes = graph, store, list[Any]()
        self._weights = {w.name: w for w in graph.initializer if w.data_type == TensorProto.FLOAT}
        self._floats = set(self._weights) | {
            value.name
            for value in (*graph.input, *graph.value_info, *graph.output)
            if value.type.tensor_type.elem_type == TensorProto.FLOAT
        }
        self._computed_in_half: set[str] = set()
        self._cast: set[str] = set()

    def apply(self) -> None:
        graph, heads = self._graph, _values_of_heads(self._graph)
        for node in graph.node:
            follows = node.op_type in _FOLLOWING and self._computed_in_half.intersection(node.input)
            half = bool(follows or node.op_type in _HEAVY) and self._floats.issuperset(node.output)
            half = half and heads.isdisjoint(node.output)
            node.input[:] = [self._named(name, half) for name in node.input]
            if half:
                self._computed_in_half.update(node.output)
                node.output[:] = [f"{name}/half" for name in node.output]
            self._nodes.append(node)
        used = {name for node in self._nodes for name in node.input}
        weights = [weight for weight in graph.initializer if weight.name in used]
        del graph.node[:], graph.initializer[:]
        graph.node.extend(self._nodes)
        graph.initializer.extend(weights)

    def _named(self, name: str, half: bool) -> str:
        if name not in self._floats:
            return name
        source, target = (name, f"{name}/half") if half else (f"{name}/half", name)
        if half != (name in self._computed_in_half) and name not in self._cast:
            self._cast.add(name)
            if name in self._weights:
                self._graph.initializer.append(self._store.halved(self._weights[name], target))
            else:
                kind = TensorProto.FLOAT16 if half else TensorProto.FLOAT
                self._nodes.append(helper.make_node("Cast", [source], [target], to=kind))
        return target
