"""The output layouts of common ONNX detectors: how each is recognised, and how it is decoded.

In shapes, B is the batch, N the number of boxes and C the number of classes. Every decoder returns
boxes [B, N, 4] as normalised cxcywh, and scores [B, N, C].
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ...errors import ModelError
from ...kernels.arrays import NDArray
from ..preprocess import Size
from ..runtimes.base import NamedArrays

_Decoded: TypeAlias = tuple[NDArray, NDArray]

# The feature pyramids of YOLO models: the usual one, P6, P2, and that of the tiny anchor models.
_PYRAMIDS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_ANCHORS_PER_CELL = 3
_MAX_QUERIES = 1000
_MAX_LOG_SIZE = 20
_MAX_CLASSES = 10_000

# By COCO's category ids, as DETR numbers them. YOLO and RT-DETR leave out the gaps.
_COCO_NAMES = """,person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,
fire hydrant,,stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,
giraffe,,backpack,umbrella,,,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,
baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,,wine glass,cup,fork,knife,
spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,
potted plant,bed,,dining table,,,toilet,,tv,laptop,mouse,remote,keyboard,cell phone,microwave,oven,
toaster,sink,refrigerator,,book,clock,vase,scissors,teddy bear,hair drier,toothbrush"""
COCO_91 = tuple(name.strip() for name in _COCO_NAMES.split(","))
COCO_80 = tuple(filter(None, COCO_91))


@dataclass(frozen=True)
class Normalisation:
    """A network's input is (pixel − mean) / std, for pixels in 0..255 and channels first."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    bgr: bool = False

    def apply(self, images: NDArray) -> NDArray:
        """From RGB uint8 [B, H, W, 3] to float32 [B, 3, H, W]."""
        planes = images.transpose(0, 3, 1, 2)[:, :: -1 if self.bgr else 1]
        mean, std = self.constants()
        return np.asarray((planes.astype(np.float32, order="C") - mean) / std)

    def constants(self) -> NDArray:
        """float32 [2, 3, 1, 1]: the mean and the standard deviation."""
        return np.array([self.mean, self.std], np.float32).reshape(2, 3, 1, 1)


NORMALISATIONS = {
    "rgb_0_1": Normalisation((0, 0, 0), (255, 255, 255)),
    "bgr_0_255": Normalisation((0, 0, 0), (1, 1, 1), bgr=True),
    "imagenet": Normalisation((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
}


def _pyramids(size: Size) -> dict[int, tuple[int, ...]]:
    """The strides of each feature pyramid, by its number of cells at this input size."""
    return {
        sum((size[0] // stride) * (size[1] // stride) for stride in strides): strides
        for strides in reversed(_PYRAMIDS)
    }


def _normalised(boxes: NDArray, size: Size) -> NDArray:
    return np.asarray(boxes / np.tile(size, 2))


def _xyxy_to_cxcywh(xyxy: NDArray) -> NDArray:
    top_left, bottom_right = xyxy[..., :2], xyxy[..., 2:4]
    return np.concatenate([(top_left + bottom_right) / 2, bottom_right - top_left], axis=-1)


def _is_class_index(values: NDArray) -> bool:
    return bool(((values == np.rint(values)) & (values < _MAX_CLASSES)).all())


def _one_hot(score: NDArray, label: NDArray, classes: int | None) -> NDArray:
    """[B, N, C] from a score and a class index for each box. Other indices get no score."""
    if not _is_class_index(label):
        raise ModelError("gives class indices that are not small whole numbers")
    columns = np.arange(classes or max(label.max(initial=0), 0) + 1)
    return np.asarray(np.where(label[..., None] == columns, score[..., None], 0))


def _decode_yolov5(outputs: Sequence[NDArray], size: Size, _classes: int | None) -> _Decoded:
    """Rows of cx, cy, w, h in pixels, objectness, and class probabilities."""
    [rows] = outputs
    return _normalised(rows[..., :4], size), rows[..., 4:5] * rows[..., 5:]


def _decode_yolox(outputs: Sequence[NDArray], size: Size, _classes: int | None) -> _Decoded:
    """As YOLOv5, with centre = (cell + offset) × stride and size = exp(value) × stride. Cells are
    in row-major order, from the finest level to the coarsest."""
    [rows], pyramids = outputs, _pyramids(size)
    if not (strides := pyramids.get(rows.shape[1])):
        usual = next(cells for cells in pyramids if pyramids[cells] == _PYRAMIDS[0])
        raise ModelError(f"returns {list(rows.shape)}, but yolox expects [B, {usual}, 5+C]")
    levels = [np.indices((size[1] // s, size[0] // s)).reshape(2, -1)[::-1].T for s in strides]
    stride = np.repeat(strides, [*map(len, levels)])[:, None]
    centre = (np.concatenate(levels) + rows[..., :2]) * stride
    extent = np.exp(rows[..., 2:4].clip(max=_MAX_LOG_SIZE)) * stride
    boxes = np.concatenate([centre, extent], axis=-1)
    return _normalised(boxes, size), rows[..., 4:5] * rows[..., 5:]


def _decode_yolov8(outputs: Sequence[NDArray], size: Size, _classes: int | None) -> _Decoded:
    """Columns of cx, cy, w, h in pixels, and class scores."""
    rows = outputs[0].swapaxes(1, 2)
    return _normalised(rows[..., :4], size), rows[..., 4:]


def _decode_end_to_end(outputs: Sequence[NDArray], size: Size, classes: int | None) -> _Decoded:
    """Rows of x1, y1, x2, y2 in pixels, score and class index."""
    [rows] = outputs
    return _normalised(_xyxy_to_cxcywh(rows), size), _one_hot(rows[..., 4], rows[..., 5], classes)


def _decode_rtdetr(outputs: Sequence[NDArray], size: Size, classes: int | None) -> _Decoded:
    """xyxy in the pixels of `orig_target_sizes`, for which the input size is passed."""
    label, xyxy, score = outputs
    return _normalised(_xyxy_to_cxcywh(xyxy), size), _one_hot(score, label, classes)


def _decode_queries(outputs: Sequence[NDArray], _size: Size, _classes: int | None) -> _Decoded:
    """Rows of normalised cx, cy, w, h, and class scores."""
    [rows] = outputs
    return rows[..., :4], rows[..., 4:]


def _decode_top_queries(outputs: Sequence[NDArray], _size: Size, classes: int | None) -> _Decoded:
    """Rows of normalised cx, cy, w, h, score and class index."""
    [rows] = outputs
    return rows[..., :4], _one_hot(rows[..., 4], rows[..., 5], classes)


def _decode_transformers(outputs: Sequence[NDArray], _size: Size, classes: int | None) -> _Decoded:
    """Softmax if there is one logit more than classes, for "no object". Otherwise sigmoid."""
    logits, boxes = outputs
    if logits.shape[-1] == (classes or len(COCO_91)) + 1:
        weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return boxes, weights[..., :-1] / weights.sum(axis=-1, keepdims=True)
    return boxes, np.exp(-np.logaddexp(0, -logits))


def _decode_pedra(outputs: Sequence[NDArray], _size: Size, _classes: int | None) -> _Decoded:
    scores, boxes = outputs
    return boxes, scores


def _fits_axis(axis: str, length: int) -> bool:
    """`axis` is a number, "N", "C", or a sum such as "5+C"."""
    if axis.isdigit():
        return length == int(axis)
    return length > (int(axis.removesuffix("+C")) if "+" in axis else 0)


@dataclass(frozen=True)
class Layout:
    name: str
    # The shape of each output after the batch axis, by name. "" stands for the first output.
    shapes: dict[str, str]
    decoder: Callable[[Sequence[NDArray], Size, int | None], _Decoded]
    pixels: str | None = "rgb_0_1"  # a key of NORMALISATIONS; None if the layout does not settle it
    stretch: bool = False  # whether it is trained on stretched, not letterboxed, images
    is_dense: bool = False  # whether it has a box for each cell of a grid, and so needs NMS

    @property
    def has_class_indices(self) -> bool:
        """Whether each box has one class index, so that the shapes do not reveal C."""
        return not any("C" in shape for shape in self.shapes.values())

    def output_names(self, outputs: NamedArrays) -> list[str]:
        return [name or next(iter(outputs)) for name in self.shapes]

    def fits(self, outputs: NamedArrays, batch: int) -> bool:
        box_counts = set()
        for name, shape in zip(self.output_names(outputs), self.shapes.values(), strict=True):
            axes, lengths = [str(batch), *shape.split(", ")], np.shape(outputs.get(name, ()))
            if len(lengths) != len(axes) or not all(map(_fits_axis, axes, lengths)):
                return False
            box_counts.add(lengths[axes.index("N")])
        return len(box_counts) == 1

    def decode(
        self, outputs: NamedArrays, batch: int, size: Size, classes: int | None
    ) -> NamedArrays:
        """`scores` and `boxes`, as an exported checkpoint returns them."""
        if not self.fits(outputs, batch):
            expected = ", ".join(f"{n} [{batch}, {s}]".strip() for n, s in self.shapes.items())
            raise ModelError(f"returns {describe(outputs)}, but {self.name} expects {expected}")
        arrays = [outputs[name].astype(np.float32) for name in self.output_names(outputs)]
        with np.errstate(all="ignore"):  # the detector reports NaN
            boxes, scores = self.decoder(arrays, size, classes)
        return {"scores": scores, "boxes": boxes}


_RTDETR_SHAPES = {"labels": "N", "boxes": "N, 4", "scores": "N"}
_TRANSFORMERS_SHAPES = {"logits": "N, C", "pred_boxes": "N, 4"}
LAYOUTS = {
    layout.name: layout
    for layout in (
        Layout("yolox", {"": "N, 5+C"}, _decode_yolox, None, is_dense=True),
        Layout("yolox_decoded", {"": "N, 5+C"}, _decode_yolov5, None, is_dense=True),
        Layout("yolov5", {"": "N, 5+C"}, _decode_yolov5, is_dense=True),
        Layout("yolov8", {"": "4+C, N"}, _decode_yolov8, is_dense=True),
        Layout("end_to_end", {"": "N, 6"}, _decode_end_to_end),
        Layout("rtdetr", _RTDETR_SHAPES, _decode_rtdetr, stretch=True),
        Layout("rtdetr_ultralytics", {"": "N, 4+C"}, _decode_queries, stretch=True),
        Layout("rtdetr_topk", {"": "N, 6"}, _decode_top_queries, stretch=True),
        Layout("transformers", _TRANSFORMERS_SHAPES, _decode_transformers, None, stretch=True),
        Layout("pedra", {"scores": "N, C", "boxes": "N, 4"}, _decode_pedra, None),
    )
}


def describe(outputs: NamedArrays) -> str:
    return ", ".join(f"{name} {list(np.shape(array))}" for name, array in outputs.items())


def expected_shapes(size: Size) -> str:
    """The accepted outputs at this input size, for an error message."""
    cells = sum((size[0] // stride) * (size[1] // stride) for stride in _PYRAMIDS[0])
    return (
        f"[B, {cells}, 5+C] (YOLOX), [B, {_ANCHORS_PER_CELL * cells}, 5+C] (YOLOv5, v7), "
        f"[B, 4+C, {cells}] (YOLOv8, 11), [B, N, 6] (end to end), or RT-DETR's"
    )


def identify(
    outputs: NamedArrays, size: Size, classes: int | None, *, is_end_to_end: bool
) -> Layout | None:
    """The layout of a graph with a float input, from its outputs for one test image. `classes` and
    `is_end_to_end` are what the file says of itself."""
    if {"logits", "pred_boxes"} <= outputs.keys():
        return LAYOUTS["transformers"]
    if {"labels", "boxes", "scores"} <= outputs.keys():
        return LAYOUTS["rtdetr"]
    output = np.asarray(next(iter(outputs.values())))
    if output.ndim != 3 or not output.size:
        return None
    rows, (count, width), grids = output[0], output.shape[1:], _pyramids(size)
    if count < width and not is_end_to_end:
        is_transposed = width in grids or count == 4 + (classes or len(COCO_80))
        if is_transposed and count > 4:
            return None if _is_normalised(rows[:4]) else LAYOUTS["yolov8"]
    has_class_index = width == 6 and _is_class_index(rows[:, 5])
    if _is_normalised(rows[:, :4]):
        if width < 5 or count > _MAX_QUERIES:
            return None
        return LAYOUTS["rtdetr_topk" if has_class_index else "rtdetr_ultralytics"]
    if width > 5 and not is_end_to_end:
        if count / _ANCHORS_PER_CELL in grids:
            return LAYOUTS["yolov5"]
        if count in grids:
            return _anchor_free_layout(rows, size)
    return LAYOUTS["end_to_end"] if has_class_index else None


def _is_normalised(boxes: NDArray) -> bool:
    return bool(boxes.min() >= 0 and 0 < boxes.max() <= 1)


def _anchor_free_layout(rows: NDArray, size: Size) -> Layout | None:
    """Decoded centres span the image, while raw offsets and log sizes stay within a few cells."""
    boxes, objectness = rows[:, :4], rows[:, 4]
    if not boxes.any():
        return None
    if boxes[:, 2:].min() < 0 or boxes.max() < min(size) / 4:
        return LAYOUTS["yolox"]
    # YOLOv6 has no objectness branch, and fills that column with ones.
    return LAYOUTS["yolov5" if (objectness == 1).all() else "yolox_decoded"]
