"""Writes DETR (Carion et al., 2020) as an ONNX graph from its weights alone. Run as a program.

This lets the default detector be exported where torch is not installed. The operators and their
order are those of torch's export, less the attention masks, which are empty since no image is
padded. Only checkpoints laid out as facebook/detr-resnet-50 are covered.
"""

import json
import math
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ModelError, install_command, needs_extra
from ..kernels.arrays import NDArray
from .detectors.metadata import GRAPH_FILE, METADATA_FILE, DetectorMetadata
from .export import run_as_program
from .hub import read_config

with needs_extra("onnx"):
    import onnx
    from onnx import TensorProto, helper, numpy_helper
    from safetensors.numpy import load_file

_BACKBONE = "model.backbone.conv_encoder.model"
_NORM_EPSILON, _POSITION_EPSILON, _TEMPERATURE = 1e-5, 1e-6, 10_000
_HINT = f"in a clone of pedra_fast, run: {install_command('video')}"
# What the graph assumes of the two JSON files. These are also transformers' defaults.
_ASSUMED_CONFIG = {
    "activation_function": "relu",
    "backbone_config": None,
    "dilation": False,
    "position_embedding_type": "sine",
}
_ASSUMED_PROCESSOR = {"do_normalize": True, "do_rescale": True, "rescale_factor": 1 / 255}


class _GraphBuilder:
    """Collects ONNX nodes and initializers. A tensor is referred to by its name."""

    def __init__(self, weights: dict[str, NDArray]) -> None:
        self.weights = weights
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []

    def op(self, op_type: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """An input that is not a name becomes a constant, in int64 or float32."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = output or f"{op_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, names, [output], output, **attributes))
        return output

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant_{len(self.initializers)}"
        array = array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def children(self, prefix: str) -> list[str]:
        """The numbered modules `prefix.0`, `prefix.1` and so on."""
        children = []
        for index in count():
            if not any(name.startswith(f"{prefix}.{index}.") for name in self.weights):
                break
            children.append(f"{prefix}.{index}")
        return children

    def parameters(self, module: str) -> tuple[NDArray, NDArray]:
        return self.weights[f"{module}.weight"], self.weights[f"{module}.bias"]

    def linear(self, x: str, module: str) -> str:
        weight, bias = self.parameters(module)
        return self.op("Add", self.op("MatMul", x, weight.T), bias)

    def layer_norm(self, x: str, module: str) -> str:
        return self.op("LayerNormalization", x, *self.parameters(module), epsilon=_NORM_EPSILON)

    def conv_bn(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        """A convolution, then a frozen batch normalisation."""
        kernel = self.weights[f"{conv}.weight"]
        side = kernel.shape[-1]
        x = self.op(
            "Conv", x, kernel, kernel_shape=[side] * 2, pads=[side // 2] * 4, strides=[stride] * 2
        )
        weight, bias = self.parameters(norm)
        scale = weight * (1 / np.sqrt(self.weights[f"{norm}.running_var"] + _NORM_EPSILON))
        shift = bias - self.weights[f"{norm}.running_mean"] * scale
        x = self.op("Mul", x, scale.reshape(1, -1, 1, 1))
        return self.op("Add", x, shift.reshape(1, -1, 1, 1))


def _normalise(graph: _GraphBuilder, images: str, processor: dict[str, Any]) -> str:
    """uint8 [B, H, W, 3] to float32 [B, 3, H, W]."""
    mean, std = (np.reshape(processor[key], (3, 1, 1)) * 1.0 for key in ("image_mean", "image_std"))
    x = graph.op("Cast", graph.op("Transpose", images, perm=[0, 3, 1, 2]), to=TensorProto.FLOAT)
    return graph.op("Div", graph.op("Sub", graph.op("Mul", x, 1 / 255), mean), std)


def _bottleneck(graph: _GraphBuilder, x: str, block: str, stride: int) -> str:
    y = graph.op("Relu", graph.conv_bn(x, f"{block}.conv1", f"{block}.bn1"))
    y = graph.op("Relu", graph.conv_bn(y, f"{block}.conv2", f"{block}.bn2", stride))
    y = graph.conv_bn(y, f"{block}.conv3", f"{block}.bn3")
    if f"{block}.downsample.0.weight" in graph.weights:
        x = graph.conv_bn(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
    return graph.op("Relu", graph.op("Add", y, x))


def _resnet(graph: _GraphBuilder, x: str) -> str:
    x = graph.op("Relu", graph.conv_bn(x, f"{_BACKBONE}.conv1", f"{_BACKBONE}.bn1", stride=2))
    x = graph.op("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for stage in (1, 2, 3, 4):
        for index, block in enumerate(graph.children(f"{_BACKBONE}.layer{stage}")):
            x = _bottleneck(graph, x, block, stride=2 if stage > 1 and index == 0 else 1)
    return x


def _sine_embedding(graph: _GraphBuilder, features: str, channels: int) -> str:
    """[1, h * w, channels] for features [B, C, h, w]. Rows take the first half, columns the rest.

    With p from 0 to 2 pi along the axis, each half interleaves sin(p / t) and cos(p / t).
    """
    half = channels // 2
    periods = float(_TEMPERATURE) ** (np.arange(0, half, 2) / half)
    ones, halves = graph.op("Expand", 1.0, graph.op("Shape", features, start=2)), []
    for axis in (0, 1):
        index = graph.op("CumSum", ones, axis)
        length = graph.op("Add", graph.op("ReduceMax", index, [axis]), _POSITION_EPSILON)
        position = graph.op("Mul", graph.op("Div", index, length), 2 * math.pi)
        angle = graph.op("Div", graph.op("Reshape", position, [1, -1, 1, 1]), periods[:, None])
        halves.append(graph.op("Concat", graph.op("Sin", angle), graph.op("Cos", angle), axis=3))
    return graph.op("Reshape", graph.op("Concat", *halves, axis=2), [1, -1, channels])


def _attention(
    graph: _GraphBuilder, module: str, heads: int, query: str, key: str, value: str
) -> str:
    """Multi-head attention over [B, tokens, channels]."""
    channels = len(graph.weights[f"{module}.q_proj.weight"])

    def by_head(x: str, projection: str, axes: list[int]) -> str:
        x = graph.linear(x, f"{module}.{projection}")
        x = graph.op("Reshape", x, [0, 0, heads, channels // heads])
        return graph.op("Transpose", x, perm=axes)

    query, key = by_head(query, "q_proj", [0, 2, 1, 3]), by_head(key, "k_proj", [0, 2, 3, 1])
    logits = graph.op("Mul", graph.op("MatMul", query, key), (channels // heads) ** -0.5)
    x = graph.op("MatMul", graph.op("Softmax", logits), by_head(value, "v_proj", [0, 2, 1, 3]))
    x = graph.op("Reshape", graph.op("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, channels])
    return graph.linear(x, f"{module}.out_proj")


def _transformer_layer(
    graph: _GraphBuilder,
    layer: str,
    heads: int,
    x: str,
    position: str,
    memory: tuple[str, str] | None = None,
) -> str:
    """A decoder layer also attends to `memory`, the encoder's keys and values."""

    def add_and_norm(x: str, update: str, norm: str) -> str:
        return graph.layer_norm(graph.op("Add", x, update), f"{layer}.{norm}_layer_norm")

    query = graph.op("Add", x, position)
    update = _attention(graph, f"{layer}.self_attn", heads, query, query, x)
    x = add_and_norm(x, update, "self_attn")
    if memory:
        query = graph.op("Add", x, position)
        update = _attention(graph, f"{layer}.encoder_attn", heads, query, *memory)
        x = add_and_norm(x, update, "encoder_attn")
    hidden = graph.op("Relu", graph.linear(x, f"{layer}.fc1"))
    return add_and_norm(x, graph.linear(hidden, f"{layer}.fc2"), "final")


def _transformer(graph: _GraphBuilder, features: str, config: dict[str, Any]) -> str:
    """From the backbone's features to [B, queries, channels]."""
    queries = graph.weights["model.query_position_embeddings.weight"]
    channels = queries.shape[1]
    x = graph.op("Conv", features, *graph.parameters("model.input_projection"))
    x = graph.op("Transpose", graph.op("Reshape", x, [0, channels, -1]), perm=[0, 2, 1])
    position = _sine_embedding(graph, features, channels)
    for layer in graph.children("model.encoder.layers"):
        x = _transformer_layer(graph, layer, config["encoder_attention_heads"], x, position)
    memory = graph.op("Add", x, position), x

    shape = graph.op("Concat", graph.op("Shape", features, end=1), queries.shape, axis=0)
    x, position = graph.op("Expand", 0.0, shape), graph.op("Expand", queries, shape)
    for layer in graph.children("model.decoder.layers"):
        x = _transformer_layer(graph, layer, config["decoder_attention_heads"], x, position, memory)
    return graph.layer_norm(x, "model.decoder.layernorm")


def detr_model(
    weights: dict[str, NDArray], config: dict[str, Any], processor: dict[str, Any]
) -> Any:
    """An `onnx.ModelProto` with the input and outputs of every exported detector."""
    graph = _GraphBuilder(weights)
    x = _transformer(graph, _resnet(graph, _normalise(graph, "images", processor)), config)
    # The last class is "no object".
    probabilities = graph.op("Softmax", graph.linear(x, "class_labels_classifier"))
    graph.op("Slice", probabilities, [0], [-1], [2], output="scores")
    *hidden_layers, last_layer = graph.children("bbox_predictor.layers")
    for layer in hidden_layers:
        x = graph.op("Relu", graph.linear(x, layer))
    graph.op("Sigmoid", graph.linear(x, last_layer), output="boxes")

    tensor, queries = helper.make_tensor_value_info, config["num_queries"]
    inputs = [tensor("images", TensorProto.UINT8, ["batch", "height", "width", 3])]
    outputs = [
        tensor(name, TensorProto.FLOAT, ["batch", queries, length])
        for name, length in (("scores", len(config["id2label"])), ("boxes", 4))
    ]
    proto = helper.make_graph(graph.nodes, "detr", inputs, outputs, graph.initializers)
    model = helper.make_model(proto, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    return onnx.shape_inference.infer_shapes(model, strict_mode=True)


def _is_covered(config: dict[str, Any], processor: dict[str, Any]) -> bool:
    def agrees(values: dict[str, Any], assumed: dict[str, Any]) -> bool:
        return all(values.get(key, value) == value for key, value in assumed.items())

    size = processor.get("size")
    return (
        config.get("backbone") in ("resnet50", "resnet101")
        and agrees(config, _ASSUMED_CONFIG)
        and agrees(processor, _ASSUMED_PROCESSOR)
        and (not isinstance(size, dict) or size.keys() <= {"shortest_edge", "longest_edge"})
    )


def export(name: str, revision: str, checkpoint: Path, folder: Path) -> None:
    config = read_config(checkpoint)
    processor = read_config(checkpoint, "preprocessor_config.json")
    if not _is_covered(config, processor):
        raise ModelError(f"this variant of DETR needs torch to be exported; {_HINT}")
    weights = {
        key: tensor.astype(np.float32, copy=False)
        for shard in sorted(checkpoint.glob("*.safetensors"))
        for key, tensor in load_file(shard).items()
    }
    onnx.save(detr_model(weights, config, processor), folder / GRAPH_FILE)
    names = config["id2label"]
    labels = tuple(str(names.get(str(index), "")) for index in range(len(names)))
    metadata = DetectorMetadata(
        model=name, revision=revision, labels=labels, fixed_size=None, stretch=False
    )
    (folder / METADATA_FILE).write_text(json.dumps(asdict(metadata)), "utf-8")


if __name__ == "__main__":
    run_as_program(export, f"torch may be able to export it; {_HINT}")
