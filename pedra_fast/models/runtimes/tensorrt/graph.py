"""Rewrites an ONNX graph for TensorRT: static image shapes, and mixed precision.

Engines are strongly typed, so FP16 is expressed by Cast nodes in the graph.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from ....errors import ModelError
from ....kernels.arrays import NDArray
from ..base import GraphAdapter

_FP16_OPERATORS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
# These run in FP16 if an input does. Normalisation, positional encoding, sampling and ranking are
# unsafe in FP16, and stay in float32 like every operator that is not listed.
_PASS_THROUGH_OPERATORS = {
    *("Add", "Sub", "Mul", "Div", "Relu", "Gelu", "Erf", "Sigmoid", "Softmax"),
    *("MaxPool", "AveragePool", "Concat", "Split", "Slice", "Reshape", "Transpose"),
    *("Flatten", "Squeeze", "Unsqueeze", "Expand", "Identity"),
}
_HEAD_BOUNDARY_OPERATORS = {"Conv", "LayerNormalization"}
_EXTERNAL_DATA_FILE = "rewritten.data"


def prepared_graph(
    path: Path,
    shapes: Mapping[str, tuple[int, ...]],
    half: bool,
    folder: Path,
    adapter: GraphAdapter | None = None,
) -> bytes:
    """The serialised model. `shapes` fixes all axes of each input but the batch axis. Inputs and
    outputs keep their types. External weights are rewritten to `folder`."""
    model, weights = onnx.load(path, load_external_data=False), _WeightWriter(path.parent, folder)
    if adapter:
        adapter.rewrite(model, shapes["images"])
    for value in model.graph.input:
        for axis, length in zip(
            value.type.tensor_type.shape.dim[1:], shapes[value.name], strict=True
        ):
            axis.dim_value = length
    _cast_uint8_inputs(model.graph)
    del model.graph.value_info[:]
    if half:
        model = onnx.shape_inference.infer_shapes(model)
        _Fp16Converter(model.graph, weights).convert()
        del model.graph.value_info[:]
    weights.copy_external(model.graph)
    return bytes(model.SerializeToString())


def _cast_uint8_inputs(graph: Any) -> None:
    """Cast is the only operator that TensorRT allows on uint8."""
    for value in graph.input:
        if value.type.tensor_type.elem_type == TensorProto.UINT8:
            widened = f"{value.name}/widened"
            for node in graph.node:
                node.input[:] = [widened if name == value.name else name for name in node.input]
            graph.node.insert(
                0, helper.make_node("Cast", [value.name], [widened], to=TensorProto.FLOAT)
            )


def _head_tensors(graph: Any) -> set[str]:
    """The tensors from the last convolution or layer norm to the outputs. They stay in float32,
    since FP16 would quantise box coordinates to half a pixel."""
    tensors = {output.name for output in graph.output}
    for node in reversed(graph.node):
        if node.op_type not in _HEAD_BOUNDARY_OPERATORS and tensors.intersection(node.output):
            tensors.update(node.input if node.op_type != "Shape" else ())
    return tensors


class _WeightWriter:
    """Converts initialisers. A protobuf holds 2 GB at most, so external weights stay external: they
    are streamed, one at a time, to a file beside the new graph."""

    def __init__(self, source_folder: Path, target_folder: Path) -> None:
        self._source_folder, self._target = source_folder, target_folder / _EXTERNAL_DATA_FILE

    def to_fp16(self, weight: Any, name: str) -> Any:
        is_external, largest = uses_external_data(weight), np.finfo(np.float16).max
        values = self._read(weight) if is_external else numpy_helper.to_array(weight)
        half = np.asarray(values.clip(-largest, largest), np.float16)
        return self._write(half, name) if is_external else numpy_helper.from_array(half, name)

    def copy_external(self, graph: Any) -> None:
        """Copies the external weights that `to_fp16` has not written."""
        for weight in filter(uses_external_data, graph.initializer):
            if ExternalDataInfo(weight).location != _EXTERNAL_DATA_FILE:
                weight.CopyFrom(self._write(self._read(weight), weight.name))

    def _read(self, weight: Any) -> NDArray:
        info, dtype = ExternalDataInfo(weight), helper.tensor_dtype_to_np_dtype(weight.data_type)
        path, shape = self._source_folder / info.location, tuple(weight.dims)
        try:
            return np.fromfile(path, dtype, np.prod(shape), offset=info.offset or 0).reshape(shape)
        except (OSError, ValueError):
            raise ModelError(f"{path}: is damaged; remove its folder to export it again") from None

    def _write(self, values: NDArray, name: str) -> Any:
        with self._target.open("ab") as file:
            info = {"location": _EXTERNAL_DATA_FILE, "offset": file.tell(), "length": values.nbytes}
            file.write(values.data)
        return TensorProto(
            name=name,
            dims=values.shape,
            data_type=helper.np_dtype_to_tensor_dtype(values.dtype),
            data_location=TensorProto.EXTERNAL,
            external_data=[{"key": key, "value": str(value)} for key, value in info.items()],
        )


class _Fp16Converter:
    """Walks the nodes in order, and casts a tensor where another precision first needs it."""

    def __init__(self, graph: Any, writer: _WeightWriter) -> None:
        self._graph, self._writer, self._nodes = graph, writer, list[Any]()
        self._weights = {w.name: w for w in graph.initializer if w.data_type == TensorProto.FLOAT}
        self._floats = set(self._weights) | {
            value.name
            for value in (*graph.input, *graph.value_info, *graph.output)
            if value.type.tensor_type.elem_type == TensorProto.FLOAT
        }
        self._computed_in_half: set[str] = set()
        self._cast: set[str] = set()

    def convert(self) -> None:
        graph, heads = self._graph, _head_tensors(self._graph)
        for node in graph.node:
            half = node.op_type in _FP16_OPERATORS or (
                node.op_type in _PASS_THROUGH_OPERATORS
                and not self._computed_in_half.isdisjoint(node.input)
            )
            half = half and self._floats.issuperset(node.output) and heads.isdisjoint(node.output)
            node.input[:] = [self._in_precision(name, half) for name in node.input]
            if half:
                self._computed_in_half.update(node.output)
                node.output[:] = [f"{name}/half" for name in node.output]
            self._nodes.append(node)
        used = {name for node in self._nodes for name in node.input}
        weights = [weight for weight in graph.initializer if weight.name in used]
        del graph.node[:], graph.initializer[:]
        graph.node.extend(self._nodes)
        graph.initializer.extend(weights)

    def _in_precision(self, name: str, half: bool) -> str:
        """The name of this tensor in FP16 or in float32. Adds a cast the first time."""
        if name not in self._floats:
            return name
        source, target = (name, f"{name}/half") if half else (f"{name}/half", name)
        if half != (name in self._computed_in_half) and name not in self._cast:
            self._cast.add(name)
            if name in self._weights:
                self._graph.initializer.append(self._writer.to_fp16(self._weights[name], target))
            else:
                dtype = TensorProto.FLOAT16 if half else TensorProto.FLOAT
                self._nodes.append(helper.make_node("Cast", [source], [target], to=dtype))
        return target
