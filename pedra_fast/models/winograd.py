"""Rewrites a graph's wide 3 × 3 convolutions in Winograd's form F(4 × 4, 3 × 3).

ONNX Runtime convolves at the processor's peak rate, so only fewer products can be faster. This form
takes 36 for a tile of 4 × 4 outputs, in place of 144. It would round too much in half precision, so
the stored graph, which GPUs read too, stays as it is.
"""

from pathlib import Path

import numpy as np

from ..errors import needs_extra
from ..kernels.arrays import Host

with needs_extra("video"):
    import onnx

# With fewer channels, moving the tiles costs what the products save.
_FEWEST_CHANNELS = 128
_DEFAULTS = {"strides": [1, 1], "dilations": [1, 1], "group": 1, "pads": [0] * 4}
_PLAIN = _DEFAULTS | {"pads": [1] * 4}
_DOMAIN = "pedra"
# Toom and Cook multiply polynomials by their values, here at these points and at infinity.
# These round less than the usual ±1 and ±2.
_POINTS = np.array([0, 1, -1, 2, -2]) / np.sqrt(2)

# Channels go last, so that tiles are moved by whole pixels. ONNX Runtime transforms the filters
# once, when it loads the graph.
_FUNCTION = """
<domain: "{domain}", opset_import: ["": {opset}]>
Winograd (image, filters, bias) => (convolved) {{
    of_filter = Constant <value = {of_filter}> ()
    of_tile = Constant <value = {of_tile}> ()
    to_outputs = Constant <value = {to_outputs}> ()
    within_tile = Constant <value = int64[6, 1] {{0, 1, 2, 3, 4, 5}}> ()
    {integers}

    count = Shape <end = 1> (image)
    channels = Shape <start = 1, end = 2> (image)
    size = Shape <start = 2> (image)
    outputs = Shape <end = 1> (filters)
    rounded_up = Add (size, three)
    tiles = Div (rounded_up, four)
    covered = Mul (tiles, four)

    excess = Sub (covered, size)
    after = Add (excess, one)
    margins = Concat <axis = 0> (ones, after)
    pixels = Transpose <perm = [0, 2, 3, 1]> (image)
    padded = Pad (pixels, margins, "", sides)
    list_shape = Concat <axis = 0> (rest, channels)
    pixel_list = Reshape (padded, list_shape)

    grid_shape = Shape <end = 3> (padded)
    total = ReduceProd <keepdims = 0> (grid_shape)
    places = Range (zero, total, one)
    grid = Reshape (places, grid_shape)
    height = Gather (covered, zero)
    width = Gather (covered, one)
    tops = Range (zero, height, four)
    lefts = Range (zero, width, four)
    rows = Add (within_tile, tops)
    columns = Add (within_tile, lefts)
    strips = Gather <axis = 1> (grid, rows)
    squares = Gather <axis = 3> (strips, columns)
    places_by_point = Transpose <perm = [1, 3, 0, 2, 4]> (squares)
    tile_pixels = Gather (pixel_list, places_by_point)

    flat_tiles = Reshape (tile_pixels, by_point)
    flat_values = MatMul (of_tile, flat_tiles)
    values_shape = Concat <axis = 0> (by_point, channels)
    values = Reshape (flat_values, values_shape)
    taps = Transpose <perm = [2, 3, 1, 0]> (filters)
    flat_taps = Reshape (taps, by_tap)
    flat_weights = MatMul (of_filter, flat_taps)
    weights_shape = Concat <axis = 0> (by_point, outputs)
    weights = Reshape (flat_weights, weights_shape)
    products = MatMul (values, weights)
    flat_products = Reshape (products, by_point)
    flat_results = MatMul (to_outputs, flat_products)

    results_shape = Concat <axis = 0> (fours, count, tiles, outputs)
    results = Reshape (flat_results, results_shape)
    interleaved = Transpose <perm = [2, 3, 0, 4, 1, 5]> (results)
    image_shape = Concat <axis = 0> (count, covered, outputs)
    whole = Reshape (interleaved, image_shape)
    cropped = Slice (whole, zeros, size, sides)
    biased = Add (cropped, bias)
    convolved = Transpose <perm = [0, 3, 1, 2]> (biased)
}}
"""
_INTEGERS = {"zero": 0, "one": 1, "three": 3, "four": 4}
_LISTS = {
    "zeros": [0, 0],
    "ones": [1, 1],
    "fours": [4, 4],
    "sides": [1, 2],
    "rest": [-1],
    "by_tap": [9, -1],
    "by_point": [36, -1],
}


def _values_at_points(terms: int) -> Host:
    """[6, terms]"""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _on_both_axes(matrix: Host) -> str:
    both = np.kron(matrix, matrix)
    return f"float{list(both.shape)} {{{', '.join(f'{value:.12f}' for value in both.flat)}}}"


def _function(opset: int) -> onnx.FunctionProto:
    integers = [f"{name} = Constant <value_int = {n}> ()" for name, n in _INTEGERS.items()]
    integers += [f"{name} = Constant <value_ints = {n}> ()" for name, n in _LISTS.items()]
    text = _FUNCTION.format(
        domain=_DOMAIN,
        opset=opset,
        of_filter=_on_both_axes(_values_at_points(3)),
        of_tile=_on_both_axes(np.linalg.inv(_values_at_points(6)).T),
        to_outputs=_on_both_axes(_values_at_points(4).T),
        integers="\n".join(integers),
    )
    return onnx.parser.parse_function(text)


def _gains(node: onnx.NodeProto, shapes: dict[str, list[int]]) -> bool:
    if node.op_type != "Conv" or (shape := shapes.get(node.input[1], []))[2:] != [3, 3]:
        return False
    given = {own.name: onnx.helper.get_attribute_value(own) for own in node.attribute}
    is_plain = {name: given.get(name, usual) for name, usual in _DEFAULTS.items()} == _PLAIN
    return is_plain and min(shape[:2]) >= _FEWEST_CHANNELS


def with_winograd(graph: Path) -> bytes | Path:
    """For a graph in float32 that holds its weights. One that would not gain is left on disk."""
    model = onnx.load(graph)
    shapes = {weights.name: list(weights.dims) for weights in model.graph.initializer}
    if not (gaining := [node for node in model.graph.node if _gains(node, shapes)]):
        return graph
    no_bias = onnx.numpy_helper.from_array(np.zeros((), np.float32), f"{_DOMAIN}.no_bias")
    for node in gaining:
        node.op_type, node.domain = "Winograd", _DOMAIN
        node.input[:] = [*filter(None, node.input), no_bias.name][:3]
        del node.attribute[:]
    model.graph.initializer.append(no_bias)
    model.functions.append(_function(next(o.version for o in model.opset_import if not o.domain)))
    model.opset_import.append(onnx.helper.make_opsetid(_DOMAIN, 1))
    return bytes(model.SerializeToString())
