"""Makes a user's ONNX graph behave like an exported checkpoint: `images` in, `scores` and `boxes`
out. On the CPU, NumPy normalises the images. For TensorRT, nodes that do so are prepended."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import ModelError, first_line
from ...kernels.arrays import Array, NDArray, on_gpu
from ..preprocess import Size
from ..runtimes.base import NamedArrays
from ..runtimes.onnx import OnnxRuntime, summarise_graph
from .layouts import Layout, Normalisation

_DTYPES = {
    f"tensor({name})": np.dtype({"float": "float32", "double": "float64"}.get(name, name))
    for name in ("float", "float16", "double", "uint8", "int32", "int64", "bool")
}
_EXTRA_INPUTS = {"orig_target_sizes": 2, "pixel_mask": 3}  # with their ranks
_SCORE_SLACK = 1e-3


def _static(length: object) -> int | None:
    return length if isinstance(length, int) and length > 0 else None


class OnnxGraph:
    """A detector's ONNX file in ONNX Runtime: what it declares, and its raw outputs."""

    def __init__(self, path: Path) -> None:
        try:
            self.runtime = OnnxRuntime(path)
        except ModelError as error:
            raise ModelError(
                f"{path}: cannot be loaded ({first_line(error.__cause__ or error)}); export it "
                "with standard operators, and keep any external data beside it"
            ) from error
        session = self.runtime.session
        self.path, self.summary = path, summarise_graph(path)
        self.properties: dict[str, str] = session.get_modelmeta().custom_metadata_map
        self.output_names = [output.name for output in session.get_outputs()]
        inputs = session.get_inputs()
        self.inputs = ", ".join(f"{i.name} {i.type[7:-1]} {i.shape}" for i in inputs)
        self._extra_inputs = [i for i in inputs if _EXTRA_INPUTS.get(i.name) == len(i.shape)]
        image = self._image_input(inputs)
        self.image_name, self.image_dtype = image.name, _DTYPES[image.type]

        self.takes_uint8 = self.image_dtype == np.uint8
        height, width = map(_static, image.shape[1:3] if self.takes_uint8 else image.shape[2:])
        self.static_size = (width, height) if width and height else None
        self.precision = "float16" if self.image_dtype == np.float16 else self.summary.precision
        # Ultralytics unrolls NMS over the batch size of the export, even in a dynamic graph.
        has_nms = "'nms': True" in self.properties.get("args", "")
        unrolled = self.properties.get("batch", "") if has_nms else ""
        self.fixed_batch = _static(image.shape[0]) or (
            int(unrolled) if unrolled.isdigit() else None
        )
        self.is_end_to_end = has_nms or self.properties.get("end2end") == "True"

    def _image_input(self, inputs: Sequence[Any]) -> Any:
        images = [i for i in inputs if _EXTRA_INPUTS.get(i.name) != len(i.shape)]
        if (
            len(images) == 1
            and len(images[0].shape) == 4
            and {i.type for i in inputs} <= {*_DTYPES}
        ):
            [image] = images
            if _DTYPES[image.type].kind == "f" and _static(image.shape[1]) in (3, None):
                return image
            if (image.name, image.type, image.shape[3]) == ("images", "tensor(uint8)", 3):
                return image
        raise ModelError(
            f"{self.path}: takes {self.inputs or 'no input'}, expected one float [B, 3, H, W], and "
            f"at most {' or '.join(_EXTRA_INPUTS)}; export it so, or pass a callable"
        )

    def extra_inputs(self, size: Size) -> NamedArrays:
        """The inputs other than the image, for a batch of one."""
        arrays = {}
        for value in self._extra_inputs:
            if value.name == "pixel_mask":  # older DETR exports fix its size at 64 × 64
                shape = [
                    _static(n) or side for n, side in zip(value.shape[1:], size[::-1], strict=True)
                ]
                arrays[value.name] = np.ones((1, *shape), _DTYPES[value.type])
            else:
                arrays[value.name] = np.array([size], _DTYPES[value.type])
        return arrays

    def run(self, images: NDArray, normalisation: Normalisation | None) -> NamedArrays:
        """Pads RGB uint8 [B, H, W, 3] to a fixed batch size. The outputs keep that padding."""
        batch = self.fixed_batch or len(images)
        images = np.resize(images, (batch, *images.shape[1:])) if len(images) < batch else images
        pixels = normalisation.apply(images) if normalisation else images
        extras = self.extra_inputs((images.shape[2], images.shape[1]))
        inputs = {name: array.repeat(batch, axis=0) for name, array in extras.items()}
        inputs[self.image_name] = pixels.astype(self.image_dtype, copy=False)
        return self.runtime.run(inputs)


class OnnxAdapter:
    """The `GraphAdapter` of a detector, and so also its CPU runtime."""

    def __init__(
        self,
        graph: OnnxGraph,
        layout: Layout,
        normalisation: Normalisation | None,
        classes: int | None,
        output_names: Sequence[str],
    ) -> None:
        self.graph, self.layout, self.normalisation = graph, layout, normalisation
        self.classes, self._output_names = classes, output_names
        self.fixed_batch, self.batch_size = graph.fixed_batch, graph.fixed_batch or 1
        self.record = replace(graph.runtime.record, precision=graph.precision)
        # The FP16 converter does not enter subgraphs.
        self.allows_fp16 = graph.precision == "float32" and not graph.summary.has_control_flow

    def run(self, inputs: Mapping[str, Array]) -> NamedArrays:
        """As TensorRT's fallback, it is given images on the GPU."""
        images = inputs["images"].get() if on_gpu(inputs["images"]) else inputs["images"]
        size, results = (images.shape[2], images.shape[1]), []
        for first in range(0, len(images), self.fixed_batch or 1):
            batch = images[first : first + (self.fixed_batch or 1)]
            outputs = self.graph.run(batch, self.normalisation)
            results.append(self.postprocess(outputs, len(batch), size))
        return {name: np.concatenate([each[name] for each in results]) for name in results[0]}

    def decode(self, outputs: NamedArrays, count: int, size: Size) -> NamedArrays:
        """`scores` and `boxes` of the first `count` images, without a check of their values."""
        try:
            decoded = self.layout.decode(outputs, self.fixed_batch or count, size, self.classes)
        except ModelError as error:
            fix = f'export it so, or name its "layout" in {self.graph.path.stem}.json'
            raise ModelError(f"{self.graph.path}: {error}; {fix}") from None
        return {name: array[:count] for name, array in decoded.items()}

    def postprocess(self, outputs: NamedArrays, count: int, size: Size) -> NamedArrays:
        decoded = self.decode(outputs, count, size)
        low, high = decoded["scores"].min(initial=0), decoded["scores"].max(initial=0)
        if low < -_SCORE_SLACK or high > 1 + _SCORE_SLACK:
            raise ModelError(
                f"{self.graph.path}: read as {self.layout.name}, its scores run from {low:.3g} to "
                f"{high:.3g}, expected 0 to 1; export a detection model with its final sigmoid"
            )
        return decoded | {"scores": decoded["scores"].clip(0, 1)}

    def cache_key(self) -> str:
        digest = hashlib.sha256(repr((self.normalisation, self._output_names)).encode())
        for path in (self.graph.path, *self.graph.summary.external_data):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return f"onnx-{digest.hexdigest()[:40]}"

    def rewrite(self, model: Any, shape: tuple[int, ...]) -> None:
        """Gives the model one input, `images` [B, *shape], and only the outputs that are read."""
        from onnx import TensorProto, helper, numpy_helper

        graph, nodes = model.graph, list[Any]()

        def node(operator: str, *inputs: str | NDArray, **attributes: Any) -> str:
            """Appends a node, with arrays as initialisers, and returns the name of its output."""
            output, names = f"pedra/{len(nodes)}", []
            for index, value in enumerate(inputs):
                names.append(value if isinstance(value, str) else f"{output}/{index}")
                if not isinstance(value, str):
                    graph.initializer.append(numpy_helper.from_array(value, names[-1]))
            nodes.append(helper.make_node(operator, names, [output], **attributes))
            return output

        sources = {}
        if normalisation := self.normalisation:
            pixels = node(
                "Transpose", node("Cast", "images", to=TensorProto.FLOAT), perm=[0, 3, 1, 2]
            )
            if normalisation.bgr:
                pixels = node("Gather", pixels, np.array([2, 1, 0]), axis=1)
            mean, std = normalisation.constants()
            pixels = node("Div", node("Sub", pixels, mean), std)
            dtype = helper.np_dtype_to_tensor_dtype(self.graph.image_dtype)
            sources[self.graph.image_name] = node("Cast", pixels, to=dtype)
        for name, array in self.graph.extra_inputs((shape[1], shape[0])).items():
            batch = node("Gather", node("Shape", "images"), np.array([0]))
            batched_shape = node("Concat", batch, np.array(array.shape[1:]), axis=0)
            sources[name] = node("Expand", array, batched_shape)

        for each in graph.node:
            each.input[:] = [sources.get(name, name) for name in each.input]
        for index, each in enumerate(nodes):
            graph.node.insert(index, each)
        outputs = [output for output in graph.output if output.name in self._output_names]
        del graph.input[:], graph.output[:]
        dims = [self.fixed_batch or "batch", *shape]
        graph.input.append(helper.make_tensor_value_info("images", TensorProto.UINT8, dims))
        graph.output.extend(outputs)
        # Before IR version 4, every initialiser had to be an input too.
        model.ir_version = max(model.ir_version, 4)
