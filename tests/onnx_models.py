"""Tiny ONNX detectors in the layouts of real exporters.

Each finds the bounding box of the pure red pixels, and only if they are normalised as its family
expects. So a wrong channel order, scale or letterbox loses or moves the box.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from pedra_fast.models.detectors.synthetic import walkers_with_boxes

SIZE = 192, 128
PIXELS = {
    "rgb_0_1": lambda rgb: rgb / 255,
    "bgr_0_255": lambda rgb: rgb[..., ::-1] * 1.0,
    "imagenet": lambda rgb: (rgb / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225),
}
FAMILY_PIXELS = {"yolox": "bgr_0_255", "yolox_decoded": "bgr_0_255", "detr": "imagenet"}
SCORE = 0.81


def f32(*values):
    return np.array(values, np.float32)


def i64(*values):
    return np.array(values, np.int64)


class Builder:
    """`graph.Add(a, b)` appends a node, and returns its output's name. Arrays become weights."""

    def __init__(self):
        self.nodes, self.weights = [], []

    def __getattr__(self, operator):
        def add(*inputs, **attributes):
            names = [value if isinstance(value, str) else self._weight(value) for value in inputs]
            output = attributes.pop("output", f"tensor{len(self.nodes)}")
            self.nodes.append(helper.make_node(operator, names, [output], **attributes))
            return output

        return add

    def _weight(self, array):
        array = array.astype(np.float32) if array.dtype == float else array
        self.weights.append(numpy_helper.from_array(array, f"weight{len(self.weights)}"))
        return self.weights[-1].name

    def floats(self, value):
        return self.Cast(value, to=TensorProto.FLOAT)


def _find_red(g, x, pixels):
    """xyxy [B, 1, 4] in pixels, and the presence [B, 1, 1] of the red box."""
    red, black, white = PIXELS[pixels](np.array([[255, 0, 0], [0, 0, 0], [255, 255, 255]]))
    x = g.Conv(g.Conv(x, np.eye(3).reshape(3, 3, 1, 1)), np.eye(3).reshape(3, 3, 1, 1))
    error = g.Div(g.Abs(g.Sub(x, red.reshape(3, 1, 1))), (white - black).reshape(3, 1, 1))
    mask = g.floats(g.Less(g.ReduceMax(error, axes=[1]), f32(0.15)))
    profiles = [g.ReduceMax(mask, axes=[axis], keepdims=0) for axis in (2, 3)]
    starts = [g.floats(g.ArgMax(profile, axis=2)) for profile in profiles]
    ends = [g.Add(s, g.ReduceSum(p, i64(2))) for s, p in zip(starts, profiles, strict=True)]
    return g.Concat(*starts, *ends, axis=2), g.ReduceMax(profiles[0], axes=[2])


def _add_test_image(g, x, pixels, xyxy, presence):
    """Adds the pedestrians of the test image, if the input has that image's mean."""
    image, boxes = walkers_with_boxes(0, SIZE)
    mean = PIXELS[pixels](image).mean()
    error = g.Abs(
        g.Sub(g.ReduceMean(g.ReduceMean(x, axes=[1], keepdims=0), axes=[1, 2]), f32(mean))
    )
    matches = g.Mul(g.floats(g.Less(error, f32(abs(mean) / 100))), np.ones((len(boxes), 1)))
    pedestrians = g.Mul(matches, np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    return g.Concat(xyxy, pedestrians, axis=1), g.Concat(presence, matches, axis=1)


def _head(g, layout, x, xyxy, presence, count, classes, person):
    """The outputs by name, for `count` objects."""
    one_hot, score = np.eye(classes)[person], g.Mul(presence, f32(SCORE))
    to_centre = np.array([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
    cxcywh, label = g.MatMul(xyxy, to_centre), g.Add(g.Mul(presence, f32(0)), f32(person))
    extent = g.floats(g.Gather(g.Shape(x), i64(3, 2, 3, 2)))
    relative = g.Clip(g.Div(cxcywh, extent), np.array(0.001), np.array(1.0))

    def among_cells(rows, first, anchors, background):
        """Pads the rows to the number of cells of strides 8, 16 and 32."""
        sides = [g.Gather(g.Shape(x), i64(axis)) for axis in (2, 3)]
        blocks = g.Mul(*(g.Div(side, i64(32)) for side in sides))
        after = g.Sub(g.Mul(blocks, i64(21 * anchors)), i64(first + count))
        pads = g.Concat(i64(0, first, 0, 0), after, i64(0), axis=0)
        return g.Add(g.Pad(g.Sub(rows, background), pads), background)

    if layout in ("yolox", "yolox_decoded", "yolov5", "yolov6"):
        objectness = 1 if layout == "yolov6" else SCORE**0.5
        class_scores = g.Mul(presence, one_hot * SCORE / objectness)
        columns = g.Add(g.Mul(presence, f32(0)), f32(objectness)), class_scores
        box, first, background = cxcywh, 7, [100, 90, 10, 20, objectness]
        if layout == "yolox":
            # From column 3 of row 2 of the level with stride 16.
            first = (SIZE[0] // 8) * (SIZE[1] // 8) + 2 * (SIZE[0] // 16) + 3
            cells = np.c_[3 + np.arange(count), np.full(count, 2.0)]
            centre, sides = (g.Gather(g.Div(box, f32(16)), i64(k, k + 1), axis=2) for k in (0, 2))
            box = g.Concat(g.Sub(centre, cells), g.Log(g.Max(sides, f32(0.1))), axis=2)
            background = [0.5, 0.5, 1, 2, objectness]
        rows, anchors = g.Concat(box, *columns, axis=2), 3 if layout == "yolov5" else 1
        return {"output": among_cells(rows, first, anchors, f32(*background, *[0] * classes))}
    if layout == "yolov8":
        rows = g.Concat(cxcywh, g.Mul(score, one_hot), axis=2)
        rows = among_cells(rows, 7, 1, f32(100, 90, 10, 20, *[0] * classes))
        return {"output0": g.Transpose(rows, perm=[0, 2, 1])}
    if layout == "end_to_end":
        rows = g.Mul(g.Concat(xyxy, score, label, axis=2), presence)
        return {"output0": g.Pad(rows, i64(0, 0, 0, 0, 300 - count, 0))}
    if layout == "rtdetr":
        sizes = g.Unsqueeze(g.floats(g.Tile("orig_target_sizes", i64(1, 2))), i64(1))
        return {
            "labels": g.Cast(g.Squeeze(label, i64(2)), to=TensorProto.INT64),
            "boxes": g.Mul(g.Div(xyxy, extent), sizes),
            "scores": g.Max(g.Squeeze(score, i64(2)), f32(0.01)),
        }
    if layout in ("rtdetr_ultralytics", "rtdetr_topk"):
        scores = [g.Max(g.Mul(score, one_hot), f32(0.01))]
        rows = g.Concat(relative, *([score, label] if "topk" in layout else scores), axis=2)
        return {"output0": g.Pad(rows, i64(0, 0, 0, 0, 300 - count, 0))}
    if layout == "pedra":
        return {"scores": g.Mul(score, one_hot), "boxes": relative}
    # An offset of 3 changes a sigmoid, and not a softmax.
    logits = g.Add(g.Mul(presence, one_hot * (30 + np.log(SCORE / (1 - SCORE)))), f32(-30))
    if layout == "detr":
        logits = g.Add(g.Pad(logits, i64(0, 0, 0, 0, 0, 1)), f32(3))
        mask = g.ReduceMin(g.floats("pixel_mask"), axes=[1, 2])
        relative = g.Mul(relative, mask)
    return {"logits": logits, "pred_boxes": relative}


def write_model(
    path,
    layout,
    *,
    classes=80,
    person=0,
    pixels=None,
    batch=1,
    size=SIZE,
    half=False,
    detects_test_image=False,
    external_data=False,
    **metadata,
):
    """`batch` and `size` are None for dynamic axes. `metadata` is stored as Ultralytics does."""
    g, pixels = Builder(), pixels or FAMILY_PIXELS.get(layout, "rgb_0_1")
    batch, (width, height) = batch or "batch", size or ("width", "height")
    name = "pixel_values" if layout in ("detr", "transformers") else "images"
    dtype = TensorProto.FLOAT16 if half else TensorProto.FLOAT
    inputs, x = [(name, dtype, [batch, 3, height, width])], g.floats(name)
    if layout == "pedra":
        inputs = [(name, TensorProto.UINT8, [batch, height, width, 3])]
        x = g.Div(g.Transpose(x, perm=[0, 3, 1, 2]), f32(255))
    if layout == "rtdetr":
        inputs.append(("orig_target_sizes", TensorProto.INT64, [batch, 2]))
    if layout == "detr":
        inputs.append(("pixel_mask", TensorProto.INT64, [batch, 64, 64]))

    objects, count = _find_red(g, x, pixels), 1
    if detects_test_image:
        objects, count = _add_test_image(g, x, pixels, *objects), 6
    outputs = []
    for output, value in _head(g, layout, x, *objects, count, classes, person).items():
        kind = TensorProto.INT64 if output == "labels" else dtype
        outputs.append(
            helper.make_tensor_value_info(g.Cast(value, to=kind, output=output), kind, None)
        )
    inputs = [helper.make_tensor_value_info(*each) for each in inputs]
    graph = helper.make_graph(g.nodes, layout, inputs, outputs, g.weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    path.parent.mkdir(parents=True, exist_ok=True)
    apart = {"save_as_external_data": True, "location": "weights.data", "size_threshold": 68}
    onnx.save(model, path, **(apart if external_data else {}))
    return path
