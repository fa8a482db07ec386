import numpy as np
import onnx
import pytest
from scipy.signal import correlate

from pedra_fast import ModelError
from pedra_fast.models.runtime import OnnxRuntime
from pedra_fast.models.winograd import with_winograd

WIDE = 128


def convolution(folder, filters, bias=None, **attributes):
    weights = {"filters": filters} | ({} if bias is None else {"bias": bias})
    image, convolved = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * 4)
        for name in ("image", "convolved")
    )
    node = onnx.helper.make_node("Conv", ["image", *weights], ["convolved"], **attributes)
    stored = [onnx.numpy_helper.from_array(values, name) for name, values in weights.items()]
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "one", [image], [convolved], stored),
        opset_imports=[onnx.helper.make_opsetid("", 18)],
        ir_version=10,
    )
    onnx.save(model, folder / "one.onnx")
    return folder / "one.onnx"


@pytest.mark.parametrize("has_bias", [False, True])
def test_the_rewritten_convolution_is_scipys_at_any_size(tmp_path, has_bias):
    rng = np.random.default_rng(0)
    filters = rng.standard_normal((WIDE + 3, WIDE + 1, 3, 3), np.float32)
    bias = rng.standard_normal(len(filters), np.float32) if has_bias else None
    graph = convolution(tmp_path, filters, bias, pads=[1] * 4)
    assert [n.op_type for n in onnx.load_from_string(with_winograd(graph)).graph.node] != ["Conv"]
    runtime = OnnxRuntime(graph, with_winograd)
    for count, height, width in [(1, 1, 1), (1, 4, 8), (2, 5, 3), (3, 6, 11)]:
        images = rng.standard_normal((count, WIDE + 1, height, width), np.float32)
        padded = np.pad(images.astype(float), [(0, 0), (0, 0), (1, 1), (1, 1)])
        expected = np.hstack([correlate(padded, own[None], "valid", "direct") for own in filters])
        expected += bias[:, None, None] if has_bias else 0
        convolved = runtime.run({"image": images})["convolved"]
        np.testing.assert_allclose(convolved, expected, rtol=0, atol=2e-5 * expected.std())


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((WIDE, WIDE, 3, 3), {"pads": [1] * 4, "strides": [2, 2]}),
        ((WIDE, WIDE, 3, 3), {"pads": [1] * 4, "dilations": [2, 2]}),
        ((WIDE, WIDE, 3, 3), {"pads": [1] * 4, "group": 2}),
        ((WIDE, WIDE, 3, 3), {"pads": [0, 0, 2, 2]}),
        ((WIDE, WIDE, 3, 3), {}),
        ((WIDE, WIDE, 1, 1), {"pads": [1] * 4}),
        ((WIDE, 3, 3, 3), {"pads": [1] * 4}),
    ],
)
def test_other_convolutions_are_left_alone(tmp_path, shape, attributes):
    graph = convolution(tmp_path, np.ones(shape, np.float32), **attributes)
    assert with_winograd(graph) == graph


def test_a_damaged_graph_is_named(tmp_path):
    graph = convolution(tmp_path, np.ones((WIDE, WIDE, 3, 3), np.float32), pads=[1] * 4)
    graph.write_bytes(graph.read_bytes()[:1000])
    with pytest.raises(ModelError, match=r"one\.onnx: cannot be loaded .* remove its folder"):
        OnnxRuntime(graph, with_winograd)
