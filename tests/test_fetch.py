"""`pedra fetch` from a small hub on this machine, and scoring from what it stored."""

import errno
import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub import constants
from mock_hub import MockHub, mock_exporter, point_at
from scenes import detect

from pedra_fast import MissingExtraError, ModelError, Settings
from pedra_fast.models.cache import exported_detector
from pedra_fast.models.depth.metric import MetricDepth
from pedra_fast.models.detectors.detector import Detector
from pedra_fast.models.folders import spare_folder
from pedra_fast.models.hub import cached_snapshot, find_checkpoint, is_hub_name
from pedra_fast.models.readiness import ready_depth, ready_detector, revision_at_hand
from pedra_fast.models.runtimes.hardware import Hardware

NAME, OLD, NEW = "lab/finder", "a" * 40, "b" * 40
SNAPSHOTS = "hub/models--lab--finder/snapshots"
DETECTOR = Settings(detector={"model": NAME, "max_tiles": 1, "short_side": 64}).detector


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """Also gives the test a machine with empty caches."""
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "home/hub"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "home/hub"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PEDRA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("pedra_fast.models.folders.gettempdir", lambda: tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    others = {"config.json": b"{}", "pytorch_model.bin": b"pickle", "onnx/config.json": b"{}"}
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHub) as server:
        server.requests, server.refs = [], {"main": OLD, "v2": NEW}
        server.models = {
            (NAME, commit): others | {"model.safetensors": score}
            for commit, score in ((OLD, b"0.75"), (NEW, b"0.5"))
        }
        point_at(monkeypatch, server.server_port)
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def exports(monkeypatch):
    """The options of each export that is made."""
    calls = []
    monkeypatch.setattr("pedra_fast.models.cache._run_exporter", partial(mock_exporter, calls))
    return calls


@pytest.fixture
def fetch(pedra):
    def run(*options, detector=NAME):
        status, out, err = pedra("fetch", "--json", "--detector", detector, *options)
        assert status == 0, err
        return json.loads(out)["models"]

    return run


@pytest.fixture
def unplug(monkeypatch):
    """Returns the list of all later attempts to use the network."""
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError(errno.ENETUNREACH, "Network is unreachable")

    def unplug():
        huggingface_hub.close_session()
        monkeypatch.setattr(socket, "getaddrinfo", refuse)
        monkeypatch.setattr(socket.socket, "connect", refuse)
        return attempts

    return unplug


def make_read_only(monkeypatch, folder, access=os.access):
    """Modes do not bind root. Compare `listing` to see that nothing was written."""

    def allowed(path, mode, **options):
        is_write = mode & os.W_OK and Path(path).is_relative_to(folder)
        return not is_write and access(path, mode, **options)

    monkeypatch.setattr(os, "access", allowed)


def listing(folder):
    paths = [folder, *folder.rglob("*")]
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_size) for path in paths}


def actions(model):
    return [part["action"] for part in (model["weights"], *model["exports"]) if part]


def detected_score(announce=pytest.fail):
    [people] = detect(Detector.load(DETECTOR, announce, Hardware()), np.zeros((64, 64, 3), "u1"))
    return people.score.item()


def test_a_moved_read_only_cache_serves_with_no_network(pedra, tmp_path, monkeypatch, unplug):
    status, out, _ = pedra("fetch", "--detector", NAME, "--out", tmp_path / "to move")
    assert status == 0 and f"export PEDRA_CACHE='{tmp_path}/to move'" in out and OLD in out
    cache = (tmp_path / "to move").rename(tmp_path / "cache")
    files = [path for path in cache.rglob("*") if not path.is_dir()]
    assert not any(path.is_symlink() or bytes(tmp_path) in path.read_bytes() for path in files)
    weights = cache / SNAPSHOTS / OLD
    record = json.loads((weights / "pedra-record.json").read_text())
    assert (record["version"], record["name"], record["revision"]) == (1, NAME, OLD)
    assert record["files"]["model.safetensors"]["sha256"] == hashlib.sha256(b"0.75").hexdigest()
    assert len(list(weights.iterdir())) == 3 and not (tmp_path / "home").exists()
    hub_cache = huggingface_hub.scan_cache_dir(cache / "hub")
    assert [repo.repo_id for repo in hub_cache.repos] == [NAME] and not hub_cache.warnings

    make_read_only(monkeypatch, cache)
    before, attempts = listing(tmp_path), unplug()
    ready_detector(DETECTOR, pytest.fail, uses_onnxruntime=True)
    assert (detected_score(), revision_at_hand(NAME)) == (0.75, OLD)
    assert pedra("fetch", "--detector", NAME)[1].count(" kept ") == 3
    assert listing(tmp_path) == before and not attempts
    facts = json.loads(pedra("doctor", "--json")[1])
    assert facts["fetched"] == [{"name": NAME, "revision": OLD, "fault": None}]
    assert facts["cache_writable"] is False


def test_a_real_read_only_mount_needs_no_network_and_no_slow_import(fetch, tmp_path):
    mount = 'mount --bind -o ro "$PEDRA_CACHE" "$PEDRA_CACHE" && exec "$@"'
    isolated = ["unshare", "-rmn", "sh", "-c", mount, "sh"]
    fetch()
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("this user cannot make a read-only mount")
    program = f"""if True:
        import os, sys
        from pedra_fast import Settings
        from pedra_fast.models import folders, readiness
        assert readiness.revision_at_hand("{NAME}") == "{OLD}"
        settings = Settings(detector={{"model": "{NAME}"}}).detector
        readiness.ready_detector(settings, sys.exit, uses_onnxruntime=True)
        assert not {{"torch", "transformers", "onnxruntime", "huggingface_hub"}} & set(sys.modules)
        assert readiness.revision_at_hand("lab/absent") is None
        assert "huggingface_hub.file_download" not in sys.modules
        with folders.scratch_folder() as folder:
            assert folder.parent == folders.spare_folder()
        assert os.environ["CUPY_CACHE_DIR"] == str(folders.spare_folder() / "cupy")
    """
    variables = os.environ | {"TMPDIR": str(tmp_path), "HOME": str(tmp_path / "cache")}
    variables.pop("CUPY_CACHE_DIR", None)
    subprocess.run([*isolated, sys.executable, "-c", program], check=True, env=variables)


def test_a_folder_that_an_earlier_release_fetched_still_serves(
    fetch, pedra, hub, tmp_path, monkeypatch, unplug
):
    """It has its weights under weights/v1, and no INT8 export."""
    cache = tmp_path / "cache"
    weights, export = cache / "weights/v1/lab--finder" / NEW, cache / "detectors/v1"
    weights.mkdir(parents=True)
    (export := export / f"lab-finder-{NEW}").mkdir(parents=True)
    (weights / "config.json").write_text("{}")
    (weights / "model.safetensors").write_text("0.5")
    mock_exporter([], "detectors.export", NAME, [NEW, weights, export])
    header = {"version": 1, "name": NAME, "revision": NEW}
    (weights.parent / "in-use.json").write_text(json.dumps(header | {"requested": "v2"}))
    for folder in (weights, export):
        contents = {path.name: path.read_bytes() for path in folder.iterdir()}
        files = {
            name: {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
            for name, content in contents.items()
        }
        (folder / "pedra-record.json").write_text(json.dumps(header | {"files": files}))

    before, attempts = listing(cache), unplug()
    with monkeypatch.context() as patch:
        make_read_only(patch, cache)
        assert (detected_score(lambda _: None), revision_at_hand(NAME)) == (0.5, NEW)
        assert exported_detector(NAME, pytest.fail)[0].folder == weights
    assert listing(cache) == before and f"{NAME} at {NEW[:10]}" in pedra("doctor")[1]
    assert actions(fetch()[0]) == ["kept", "kept", "exported"]
    assert actions(fetch("--out", tmp_path / "new")[0]) == ["copied"] * 3 and not attempts


@pytest.mark.parametrize("removed", [[], ["hub"], ["*.safetensors"], ["hub", "revisions"]])
def test_an_export_scores_without_weights_or_torch(
    fetch, pedra, tmp_path, monkeypatch, unplug, removed
):
    [model] = fetch() if removed else fetch("--no-weights")
    for path in [path for pattern in ("home", *removed) for path in tmp_path.rglob(pattern)]:
        path.unlink() if path.is_file() else shutil.rmtree(path, ignore_errors=True)
    assert bool(model["weights"]) == bool(removed) and not list(tmp_path.rglob("*.safetensors"))
    attempts = unplug()
    with monkeypatch.context() as patch:
        for module in ("torch", "transformers", "huggingface_hub"):
            patch.setitem(sys.modules, module, None)
        ready_detector(DETECTOR, pytest.fail, uses_onnxruntime=True)
        assert (detected_score(), revision_at_hand(NAME)) == (0.75, OLD)
        assert "left out" in pedra("fetch", "--detector", NAME, "--no-weights")[1] and not attempts
    with pytest.raises(ModelError, match=r"^[^\n]*run pedra fetch[^\n]*$"):
        _ = exported_detector(NAME, pytest.fail)[0].folder


def test_weights_that_were_left_out_are_downloaded_at_the_same_revision(fetch, hub, tmp_path):
    fetch("--no-weights")
    shutil.rmtree(tmp_path / "home")
    hub.refs["main"] = NEW
    assert (exported_detector(NAME, print)[0].folder / "model.safetensors").read_text() == "0.75"


def test_a_missing_export_without_torch_gets_one_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(MissingExtraError, match=r"^.*has no export.*\[video\].*pedra fetch.*$"):
        ready_detector(DETECTOR, print, uses_onnxruntime=True)


def test_scoring_pins_the_revision_and_then_needs_no_lookup(pedra, monkeypatch):
    assert find_checkpoint(NAME, "--depth-model", print).revision == OLD
    assert "none; for a machine" in pedra("doctor")[1]
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert revision_at_hand(NAME) == OLD


def test_a_revision_stays_until_another_is_asked_for(fetch, hub, exports, unplug):
    fetch()
    hub.refs["main"] = NEW
    assert fetch()[0]["revision"] == OLD
    assert fetch(detector=f"{NAME}@main")[0]["revision"] == NEW and detected_score() == 0.5
    fetch(detector=f"{NAME}@v2")
    unplug()
    assert actions(fetch(detector=f"{NAME}@v2")[0]) == ["kept"] * 3
    fetch(detector=f"{NAME}@{OLD}")
    assert detected_score() == 0.75 and len(exports) == 2


def test_what_scoring_has_cached_is_copied_and_a_fetched_model_comes_first(
    fetch, hub, exports, tmp_path, monkeypatch
):
    assert detected_score(lambda _: None) == 0.75 and revision_at_hand(NAME) == OLD
    hub.refs["main"], hub.requests[:] = NEW, []
    assert actions(fetch("--out", tmp_path / "other")[0]) == ["copied"] * 3
    assert not any(path.is_symlink() for path in (tmp_path / "other").rglob("*"))
    assert len(exports) == 1 and not hub.requests

    (cached_snapshot(NAME) / "model.safetensors").write_text("0.25")
    assert actions(fetch()[0]) == ["downloaded", "kept", "kept"]
    fetch(detector=f"{NAME}@v2")
    assert detected_score() == 0.5


@pytest.mark.parametrize(
    "file", ["model.safetensors", "detector.onnx", "pedra-record.json", "in-use.json"]
)
def test_damage_is_named_and_repaired(fetch, pedra, hub, tmp_path, file):
    fetch()
    hub.refs["main"] = NEW
    for path in (tmp_path / "cache").rglob(file):
        path.write_bytes(path.read_bytes()[:2])
    with pytest.raises(ModelError, match=r"is damaged .*run pedra fetch"):
        _ = exported_detector(NAME, pytest.fail)[0].folder
    assert ("is damaged" in pedra("doctor")[1]) == (file != "detector.onnx")
    fetch()
    assert detected_score() == 0.75


def test_only_a_checksum_finds_a_changed_byte(fetch, tmp_path):
    weights = tmp_path / "cache" / fetch()[0]["weights"]["path"] / "model.safetensors"
    weights.write_text("0.74")
    assert actions(fetch()[0]) == ["repaired", "kept", "kept"] and weights.read_text() == "0.75"


def test_fetches_at_once_share_the_work_and_clear_up_after_a_killed_one(tmp_path, hub, exports):
    from pedra_fast.models.fetch import Fetcher, FetchRequest

    for leftover in (f"{SNAPSHOTS}/.{OLD}.x.partial", f"detectors/v1/lab-finder-{OLD}.partial"):
        (tmp_path / "cache" / leftover).mkdir(parents=True)
        (tmp_path / "cache" / leftover / "half.safetensors").touch()
    assert revision_at_hand(NAME) is None
    fetcher = Fetcher(cache=tmp_path / "cache", runtime="auto", frame_sizes=[], announce=print)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(fetcher.fetch, [FetchRequest.parse("detector", NAME)] * 3))
    assert sorted(result.weights.action for result in results) == ["downloaded", "kept", "kept"]
    assert len(exports) == 1 and detected_score() == 0.75
    assert not [*tmp_path.rglob("*.partial"), *tmp_path.rglob("half.*")]


def test_a_failed_fetch_leaves_the_old_revision_in_use(fetch, pedra, monkeypatch):
    def fail(*_):
        raise ModelError("cannot be exported")

    fetch()
    monkeypatch.setattr("pedra_fast.models.cache._run_exporter", fail)
    assert pedra("fetch", "--detector", f"{NAME}@v2")[0] == 2 and detected_score() == 0.75


def test_a_missing_model_fails_soon_behind_a_silent_firewall(monkeypatch):
    monkeypatch.setattr("pedra_fast.models.hub._TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        point_at(monkeypatch, silent.getsockname()[1])
        start = time.monotonic()
        with pytest.raises(ModelError, match=r"^[^\n]*pedra fetch --detector lab/.*PEDRA_CACHE.*$"):
            ready_detector(DETECTOR, pytest.fail, uses_onnxruntime=True)
    assert time.monotonic() - start < 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--detector", "lab/absent"], "check the name"),
        (["--detector", f"{NAME}@v9"], "@v9: is no folder, and cannot be fetched"),
        (["--detector", f"{NAME}@"], "NAME@REVISION"),
        (["--detector", "../../x"], "no name on the hub"),
        (["--detector", "lab/pickled"], "pickled weights are not read"),
        (["--out", "/dev/null/cache"], "--out chooses another"),
        (["--size", "640x480"], "add --geometry depth"),
        (["--geometry", "depth", "--size", "0x480"], "--size: expected sides"),
        (["--runtime", "fast"], "runtime"),
        (["--runtime", "torch", "--no-weights"], "torch needs the weights"),
        (["--detector", "lab/absent.onnx"], "lab/absent.onnx: is no readable file"),
        (["--depth-model", "depth.onnx"], "give --depth-model a folder"),
    ],
)
def test_bad_calls_get_one_line(pedra, hub, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    hub.models["lab/pickled", OLD] = {"config.json": b"{}", "pytorch_model.bin": b"pickle"}
    status, out, err = pedra("fetch", "--detector", NAME, *options)
    assert (status, out) == (2, "") and message in err.splitlines()[-1]
    assert not list(tmp_path.rglob("in-use.json"))


def test_a_folder_keeps_its_weights_and_gets_an_export(fetch, hub, tmp_path):
    (folder := tmp_path / "local@2").mkdir()
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_text("0.5")
    [model] = fetch(detector=folder)
    assert model["weights"] is None and model["revision"] == revision_at_hand(str(folder))
    ready_detector(
        Settings(detector={"model": str(folder)}).detector, pytest.fail, uses_onnxruntime=True
    )
    assert not hub.requests


def test_names_are_validated_as_huggingface_hub_does():
    for name in ["a", "a/b.c-d", "a/b/c", "a--b", "a..b", "-a", "a.git", "é", "a" * 97, "", "a/"]:
        try:
            huggingface_hub.utils.validate_repo_id(name)
        except ValueError:
            assert not is_hub_name(name)
        else:
            assert is_hub_name(name)


def test_a_spare_folder_that_others_may_write_is_not_used():
    spare_folder().chmod(0o777)
    with pytest.raises(PermissionError, match="set TMPDIR"):
        spare_folder()


@pytest.fixture
def depth_options(hub, tmp_path):
    from test_depth_network import tiny_depth_pro
    from test_export import save

    save(tiny_depth_pro, tmp_path / "source")
    files = {path.name: path.read_bytes() for path in (tmp_path / "source").iterdir()}
    hub.models |= {("lab/depth", OLD): files, ("lab/scenes", OLD): hub.models[NAME, OLD]}
    names = ["--depth-model", "lab/depth", "--reconstruction-model", "lab/scenes"]
    return ["--geometry", "depth", *names]


def test_depth_exports_follow_the_runtime_and_the_size(pedra, fetch, depth_options, exports):
    status, _, notes = pedra("fetch", "--detector", NAME, *depth_options, "--runtime", "torch")
    assert status == 0 and "non-commercial" in notes and exports == [[]]
    assert [len(model["exports"]) for model in fetch(*depth_options)] == [2, 1, 0]
    sizes = ["--size", "1280x720", "--size", "1920x1080", "--size", "720x1280"]
    fetch(*depth_options, "--runtime", "tensorrt", *sizes)
    assert exports[1:] == [
        ["metric", "32x32"],
        ["reconstruction", "518x294"],
        ["reconstruction", "518x518"],
    ]


def test_depth_runs_from_a_read_only_cache_without_exports(
    fetch, depth_options, tmp_path, monkeypatch, unplug
):
    fetch(*depth_options, "--runtime", "torch")
    settings = Settings(depth={"model": "lab/depth", "reconstruction_model": "lab/scenes"}).depth
    make_read_only(monkeypatch, tmp_path / "cache")
    before, attempts, notes = listing(tmp_path / "cache"), unplug(), []
    ready_depth(settings, pytest.fail, reconstructs=False)
    assert MetricDepth.load(settings, notes.append, Hardware()).record.name == "onnxruntime"
    assert "read-only" in notes[0] and list(spare_folder().rglob("network.onnx"))

    def fail(*_):
        raise ModelError("no space is left")

    shutil.rmtree(spare_folder())
    monkeypatch.setattr("pedra_fast.models.cache._run_exporter", fail)
    network = MetricDepth.load(settings, print, Hardware())
    assert np.isfinite(network.metres(np.full((40, 60, 3), 90, np.uint8), (6, 4))).all()
    assert network.record.name == "torch"
    assert listing(tmp_path / "cache") == before and not attempts

    monkeypatch.setitem(sys.modules, "vggt.models.vggt", None)
    with pytest.raises(MissingExtraError, match="vggt"):
        ready_depth(settings, pytest.fail, reconstructs=True)


@pytest.mark.parametrize("options", [None, {"in_chans": 3, "out_indices": [1, 2, 3, 4]}])
def test_a_timm_backbone_is_built_without_the_hub(tmp_path, unplug, options):
    import transformers as tf

    from pedra_fast.models.detectors.checkpoint import load_detector

    backbone = {"backbone": "test_resnet", "use_timm_backbone": True, "backbone_kwargs": options}
    sizes = {"d_model": 16, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "num_queries": 4}
    sizes |= {"encoder_layers": 1, "decoder_layers": 1}
    attempts = unplug()
    config = tf.DetrConfig(backbone="test_resnet", **sizes)
    tf.DetrForObjectDetection(config).save_pretrained(tmp_path)
    # As transformers 4 saved them.
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "detr", **sizes, **backbone}))
    processor = {"feature_extractor_type": "DetrFeatureExtractor"}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    assert load_detector(tmp_path).model.config.backbone_config.backbone == "test_resnet"
    assert not attempts
