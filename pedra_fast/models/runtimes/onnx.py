"""ONNX Runtime on the CPU, and the facts about a graph that it does not expose."""

import os
from collections.abc import Iterator, Mapping
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import NamedTuple

from ...errors import ModelError, first_line, needs_extra
from ...kernels import get_num_threads
from ...kernels.arrays import NDArray
from .base import NamedArrays, RuntimeRecord

# Field numbers in onnx.proto, of ModelProto, GraphProto, NodeProto, TensorProto and its entries.
_GRAPH, _NODE, _INITIALIZER, _OP_TYPE, _DATA_TYPE, _EXTERNAL_DATA = 7, 1, 5, 4, 2, 13
_KEY, _VALUE = 1, 2
_FLOAT16 = 10
_QUANTISED_OPERATORS = {
    "int4": {b"MatMulNBits", b"MatMulBnb4"},
    "int8": {b"QuantizeLinear", b"DequantizeLinear", b"DynamicQuantizeLinear"},
}


class OnnxRuntime:
    batch_size = 1  # larger batches are no faster on a CPU

    def __init__(self, graph: Path, precision: str = "float32") -> None:
        with needs_extra("onnx"):
            import onnxruntime

        library = f"onnxruntime {onnxruntime.__version__}"
        self.record = RuntimeRecord(name="onnxruntime", library=library, precision=precision)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = get_num_threads()
        options.log_severity_level = 4  # its errors reach the user as ModelError
        # Between runs, video decoding needs the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            # On a CPU, the fused SkipLayerNormalization is slower than its parts.
            self.session = onnxruntime.InferenceSession(
                graph,
                options,
                ["CPUExecutionProvider"],
                disabled_optimizers=["SkipLayerNormFusion"],
            )
        except Exception as error:  # its errors share no base class
            raise ModelError(
                f"{graph}: cannot be loaded ({first_line(error)}); "
                "remove its folder to export it again"
            ) from error
        self._outputs = [output.name for output in self.session.get_outputs()]

    def run(self, inputs: Mapping[str, NDArray]) -> NamedArrays:
        try:
            return dict(zip(self._outputs, self.session.run(None, dict(inputs)), strict=True))
        except Exception as error:
            raise ModelError(f"the network failed ({first_line(error)})") from error


class GraphSummary(NamedTuple):
    precision: str  # the lowest in which the file computes or stores weights
    has_control_flow: bool
    external_data: list[Path]


def _varint(data: mmap, position: int) -> tuple[int, int]:
    """The value, and the position after it."""
    value = shift = 0
    while True:
        byte, position = data[position], position + 1
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            return value, position


def _fields(data: mmap, message: slice, number: int) -> Iterator[slice]:
    """Where each field of that number lies in a protobuf message."""
    position = message.start
    while position < message.stop:
        tag, start = _varint(data, position)
        if (wire_type := tag & 7) == 0:
            position = _varint(data, start)[1]
        elif wire_type == 2:
            length, start = _varint(data, start)
            position = start + length
        else:
            position = start + (8 if wire_type == 1 else 4)
        if tag >> 3 == number:
            yield slice(start, position)


def summarise_graph(path: Path) -> GraphSummary:
    """For a file that ONNX Runtime has loaded. It walks the protobuf without reading the weights,
    so that running a graph on the CPU does not need the `onnx` package."""
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:

        def nested(messages: list[slice], *numbers: int) -> list[slice]:
            for number in numbers:
                messages = [field for each in messages for field in _fields(data, each, number)]
            return messages

        graph = nested([slice(0, len(data))], _GRAPH)
        operators = {data[field] for field in nested(graph, _NODE, _OP_TYPE)}
        weights = nested(graph, _INITIALIZER)
        is_half = any(data[field.start] == _FLOAT16 for field in nested(weights, _DATA_TYPE))
        entries = nested(weights, _EXTERNAL_DATA)
        locations = {
            os.fsdecode(data[value])
            for entry in entries
            for key, value in zip(nested([entry], _KEY), nested([entry], _VALUE), strict=False)
            if data[key] == b"location"
        }
    quantised = (name for name, names in _QUANTISED_OPERATORS.items() if names & operators)
    return GraphSummary(
        precision=next(quantised, "float16" if is_half else "float32"),
        has_control_flow=bool(operators & {b"If", b"Loop", b"Scan"}),
        external_data=[path.parent / location for location in sorted(locations)],
    )
