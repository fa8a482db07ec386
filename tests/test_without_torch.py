"""DETR's graph that is written without torch, and detectors that are ONNX files."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from numpy.testing import assert_allclose

from pedra_fast import ModelError, Settings
from pedra_fast.io.video import Video
from pedra_fast.models.cache import exported_detector
from pedra_fast.models.detectors.metadata import GRAPH_FILE, METADATA_FILE
from pedra_fast.models.export_detr import export
from pedra_fast.models.readiness import ready_detector, revision_at_hand
from pedra_fast.models.runtimes.onnx import OnnxRuntime

EXAMPLE = Path(__file__).parents[1] / "examples/pets.mp4"


@pytest.mark.weights
def test_detr_written_without_torch_agrees_with_torch_and_with_its_export(tmp_path):
    import torch

    from pedra_fast.models.detectors.checkpoint import load_detector

    checkpoint, cached, _ = exported_detector(Settings().detector.model, print)
    export(checkpoint.name, checkpoint.revision, checkpoint.folder, tmp_path)
    assert (tmp_path / METADATA_FILE).read_text() == (cached / METADATA_FILE).read_text()

    frame = next(iter(Video(EXAMPLE, fps=None, rate=10))).image
    images = np.stack([frame[100:341, 440:755], frame[200:441, 200:515]])
    outputs, exported = (
        OnnxRuntime(folder / GRAPH_FILE).run({"images": images}) for folder in (tmp_path, cached)
    )
    with torch.no_grad():
        in_torch = load_detector(checkpoint.folder)(torch.from_numpy(images))
    assert outputs["scores"].max() > 0.9
    for name, expected in zip(("scores", "boxes"), in_torch, strict=True):
        assert_allclose(outputs[name], expected, atol=1e-3)
        assert_allclose(outputs[name], exported[name], atol=1e-6)


@pytest.mark.parametrize(
    ("config", "processor"),
    [
        ({"dilation": True}, {}),
        ({"backbone": "resnet50d"}, {}),
        ({"position_embedding_type": "learned"}, {}),
        ({}, {"do_normalize": False}),
        ({}, {"size": {"height": 512, "width": 512}}),
    ],
)
def test_other_variants_of_detr_are_left_to_torch(tmp_path, config, processor):
    (tmp_path / "config.json").write_text(json.dumps({"backbone": "resnet50"} | config))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    with pytest.raises(ModelError, match=r"needs torch.*\[video\]"):
        export("detr", "revision", tmp_path, tmp_path)


def save_graph(path, weight, **options):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18]> g (float[4] x) => (float[4] y) {y = Add(x, w)}'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(4, weight, "f4"), "w"))
    path.parent.mkdir()
    onnx.save(model, path, size_threshold=0, **options)
    return str(path)


@pytest.mark.parametrize("location", [None, "weights.bin", "w" * 200])
def test_an_onnx_files_revision_follows_its_content(tmp_path, location):
    options = {"save_as_external_data": bool(location), "location": location}
    first, second = (save_graph(tmp_path / f"{n}/a.onnx", n, **options) for n in (1, 2))
    shutil.copytree(tmp_path / "1", tmp_path / "copy")
    moved = str((tmp_path / "copy/a.onnx").rename(tmp_path / "copy/b.ONNX"))
    assert revision_at_hand(first) == revision_at_hand(moved) != revision_at_hand(second)
    Path(moved).with_suffix(".json").write_text('{"pixels": "imagenet"}')
    assert revision_at_hand(moved) not in (None, revision_at_hand(first))


def test_an_onnx_file_is_neither_downloaded_nor_exported(tmp_path, monkeypatch, pedra):
    monkeypatch.setenv("PEDRA_CACHE", str(tmp_path / "cache"))
    name = save_graph(tmp_path / "models/a.onnx", 1)
    settings = Settings(detector={"model": name}).detector
    ready_detector(settings, pytest.fail, uses_onnxruntime=True)
    [model] = json.loads(pedra("fetch", "--detector", name, "--json")[1])["models"]
    assert (model["revision"], model["exports"]) == (revision_at_hand(name), [])
    assert not (tmp_path / "cache").exists()

    Path(name).unlink()
    assert revision_at_hand(name) is None
    with pytest.raises(ModelError, match=r"^.*a\.onnx: is no readable file; check the path.*$"):
        ready_detector(settings, pytest.fail, uses_onnxruntime=True)
