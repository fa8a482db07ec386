"""Quantises an exported detector to INT8 for the CPU, and compares the result with float32.

It runs as a subprocess. The convolutional backbone is quantised statically, and the transformer's
feed-forward layers dynamically. Attention and the heads stay in float32, since a quantised box
head moves boxes by pixels.
"""

import json
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ...data.boxes import iou
from ...errors import ModelError, first_line, needs_extra
from ...kernels.arrays import NDArray
from ..export import run_as_program
from ..runtimes.base import NamedArrays
from ..runtimes.onnx import OnnxRuntime
from .metadata import GRAPH_FILE, INT8_GRAPH_FILE, INT8_METADATA_FILE, METADATA_FILE, Int8Metadata

with needs_extra("onnx"):
    import onnx
    import onnxruntime
    from onnxruntime import quantization

    from .synthetic import dead_leaves, walkers

_CALIBRATION_IMAGES, _TEST_IMAGES, _DYNAMIC_SIZE = 12, 6, (384, 384)
# Deep features respond to real objects more strongly than to synthetic ones. The calibrated ranges
# are widened by a factor that grows with depth, up to this.
_HEADROOM = 2.0
# Without VNNI, x86 adds pairs of products in 16 bits. 7-bit weights cannot saturate that sum.
_WEIGHT_OPTIONS: dict[str, Any] = {
    "weight_type": quantization.QuantType.QInt8,
    "per_channel": True,
    "reduce_range": True,
}
_BACKBONE_OPERATORS = ["Conv", "Relu", "Add", "MaxPool"]
# A feed-forward layer widens or narrows by this factor, between at least so many channels.
_EXPANSION, _MIN_CHANNELS = 4, 128
# Medians over each test image's best float32 queries. DETR reaches an IoU of 0.96, and 0.71 if its
# heads are quantised too.
_TOP_QUERIES, _MIN_IOU, _MAX_SCORE_ERROR = 5, 0.9, 0.15


class _CalibrationReader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, images: list[NDArray]) -> None:
        self._batches = ({"images": image[None]} for image in images)

    def get_next(self) -> NamedArrays | None:
        return next(self._batches, None)


def _fold_batch_norms(graph: Path, folded: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded)
    _fuse_normalisation(model := onnx.load(graph))
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _fuse_normalisation(model: Any) -> None:
    """Replaces `(pixels - mean) / std` by one channels-first BatchNormalization. ONNX Runtime would
    otherwise loop over three values at a time, for 7% of the network's time."""
    graph = model.graph
    constants = {w.name: w for w in graph.initializer if w.dims[-3:] == [3, 1, 1]}
    for subtract, divide in pairwise(node for node in graph.node if node.op_type in ("Sub", "Div")):
        operands = subtract.input[1], divide.input[1]
        is_pair = subtract.op_type == "Sub" and divide.op_type == "Div"
        if is_pair and divide.input[0] in subtract.output and constants.keys() >= {*operands}:
            mean, std = (onnx.numpy_helper.to_array(constants[name]).ravel() for name in operands)
            weights = {"scale": 1 / std, "bias": 0 * std, "mean": mean, "variance": std**0}
            names = [f"pixels.{name}" for name in weights]
            graph.initializer.extend(map(onnx.numpy_helper.from_array, weights.values(), names))
            inputs, outputs = [subtract.input[0], *names], divide.output
            divide.CopyFrom(
                onnx.helper.make_node(
                    "BatchNormalization", inputs, outputs, "normalise", epsilon=0.0
                )
            )
            graph.node.remove(subtract)
            return


def _backbone(graph: Any) -> list[Any]:
    """The convolutions before any attention, and the operators between them, in order."""
    nodes, quantised, after_attention = [], set[str](), set[str]()
    for node in graph.node:
        if node.op_type == "Softmax" or after_attention.intersection(node.input):
            after_attention.update(node.output)
        elif node.op_type == "Conv" or (
            node.op_type in _BACKBONE_OPERATORS and quantised.issuperset(node.input)
        ):
            nodes.append(node)
            quantised.update(node.output)
    return nodes


def _feed_forward_layers(graph: Any) -> list[str]:
    shapes = {weights.name: sorted(weights.dims) for weights in graph.initializer}
    return [
        node.name
        for node in graph.node
        if node.op_type == "MatMul"
        and len(shape := shapes.get(node.input[1], [])) == 2
        and _MIN_CHANNELS <= shape[0] <= shape[1] // _EXPANSION
    ]


def _activation_ranges(graph: Path, backbone: list[Any], images: list[NDArray]) -> dict[str, Any]:
    calibrator = quantization.create_calibrator(
        graph, _BACKBONE_OPERATORS, str(graph.with_name("calibrating.onnx"))
    )
    calibrator.collect_data(_CalibrationReader(images))
    observed, ranges = calibrator.compute_data(), {}
    for depth, node in enumerate(backbone):
        headroom = np.float32(_HEADROOM ** (depth / len(backbone)))
        low, high = observed[node.output[0]].range_value
        ranges[node.output[0]] = [{"rmin": low * headroom, "rmax": high * headroom}]
    return ranges


def write_int8_graph(graph: Path, target: Path, size: tuple[int, int]) -> None:
    images = [(dead_leaves, walkers)[seed % 2](seed, size) for seed in range(_CALIBRATION_IMAGES)]
    with TemporaryDirectory(dir=target.parent) as scratch:
        folded = Path(scratch, "folded.onnx")
        _fold_batch_norms(graph, folded)
        source = onnx.load(folded).graph
        backbone, layers = _backbone(source), _feed_forward_layers(source)
        if not backbone:
            raise ModelError("it has no convolutional backbone")
        quantization.quantize_static(
            folded,
            target,
            _CalibrationReader(images[:1]),  # for the range of the input alone
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=_BACKBONE_OPERATORS,
            nodes_to_quantize=[node.name for node in backbone],
            extra_options={"TensorQuantOverrides": _activation_ranges(folded, backbone, images)},
            **_WEIGHT_OPTIONS,
        )
        if layers:
            quantization.quantize_dynamic(
                target.replace(folded),
                target,
                ["MatMul"],
                nodes_to_quantize=layers,
                **_WEIGHT_OPTIONS,
            )


def _ltwh(outputs: NamedArrays) -> NDArray:
    centre, size = np.hsplit(outputs["boxes"][0].astype(float), 2)
    return np.hstack([centre - size / 2, size])


def agreement(graph: Path, int8_graph: Path, size: tuple[int, int]) -> tuple[float, float]:
    """The median IoU and score error of the best queries, on held-out images.
    Queries are matched by overlap, since two-stage models rank theirs."""
    reference, quantised = OnnxRuntime(graph), OnnxRuntime(int8_graph)
    overlaps, errors = [], []
    for seed in range(_CALIBRATION_IMAGES, _CALIBRATION_IMAGES + _TEST_IMAGES):
        inputs = {"images": walkers(seed, size)[None]}
        expected, actual = reference.run(inputs), quantised.run(inputs)
        best = np.argsort(-expected["scores"][0].max(axis=1))[:_TOP_QUERIES]
        overlap = iou(_ltwh(expected)[best, None], _ltwh(actual))
        error = actual["scores"][0, overlap.argmax(axis=1)] - expected["scores"][0, best]
        overlaps.append(overlap.max(axis=1))
        errors.append(np.abs(error).max(axis=1))
    return float(np.median(overlaps)), float(np.median(errors))


def quantize(_name: str, _revision: str, _checkpoint: Path, folder: Path, export: str) -> None:
    """A graph that cannot be quantised, or that fails the comparison, leaves only metadata."""
    width, height = (
        json.loads(Path(export, METADATA_FILE).read_bytes())["fixed_size"] or _DYNAMIC_SIZE
    )
    size = width, height
    graph, target = Path(export, GRAPH_FILE), folder / INT8_GRAPH_FILE
    try:
        write_int8_graph(graph, target, size)
        overlap, error = agreement(graph, target, size)
        metadata = Int8Metadata(
            accepted=overlap >= _MIN_IOU and error <= _MAX_SCORE_ERROR,
            reason=f"against float32, the IoU is {overlap:.2f} and the score error {error:.2f}",
        )
    except (OSError, MemoryError):
        raise
    except Exception as failure:  # the quantiser's errors share no base class
        metadata = Int8Metadata(accepted=False, reason=first_line(failure))
    if not metadata.accepted:
        target.unlink(missing_ok=True)
    (folder / INT8_METADATA_FILE).write_text(json.dumps(asdict(metadata)), "utf-8")


if __name__ == "__main__":
    run_as_program(quantize, 'set detector.cpu_precision to "float32"')
