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
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit

import huggingface_hub
import numpy as np
import onnx
import onnx.parser
import pytest
from huggingface_hub import constants
from scenes import detect

from pedra_fast import MissingExtraError, ModelError, Settings
from pedra_fast.models import hub_cache
from pedra_fast.models.detectors.detector import Detector
from pedra_fast.models.folders import spare_folder
from pedra_fast.models.metric_depth import MetricDepth
from pedra_fast.models.readiness import ready_depth, ready_detector, revision_at_hand
from pedra_fast.models.runtimes.hardware import Hardware

NAME, OLD, NEW = "lab/finder", "a" * 40, "b" * 40
DETECTOR = Settings(detector={"model": NAME, "max_tiles": 1, "short_side": 64}).detector
GRAPH = """<ir_version: 8, opset_import: ["" : 18]>
one_person (uint8[1, H, W, 3] images) => (float[1, 1, 1] scores, float[1, 1, 4] boxes) {
    scores = Constant <value = float[1, 1, 1] {%s}> ()
    boxes = Constant <value = float[1, 1, 4] {0.5, 0.5, 0.25, 0.5}> ()
}"""


class Hub(BaseHTTPRequestHandler):
    """The three calls that huggingface_hub makes for a snapshot."""

    def do_GET(self):
        parts = urlsplit(self.path).path.strip("/").removeprefix("api/models/").split("/")
        self.server.requests.append(self.path)
        name, (call, revision, *file) = "/".join(parts[:2]), parts[2:] or ("revision", "main")
        commit = self.server.refs.get(revision, revision)
        if (files := self.server.models.get((name, commit))) is None:
            self.send_error(404)
            return
        if call == "revision":
            body = json.dumps({"id": name, "sha": commit}).encode()
        elif call == "tree":
            rows = [
                {"type": "file", "path": path, "size": len(data), "oid": etag(data)}
                for path, data in files.items()
            ]
            body = json.dumps(rows).encode()
        else:
            body = files["/".join(file)]
        self.send_response(200)
        headers = {"Content-Length": len(body), "X-Repo-Commit": commit, "ETag": etag(body)}
        for key, value in headers.items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def etag(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def point_at(monkeypatch, port):
    address = f"http://127.0.0.1:{port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", address)


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """Also gives the test a machine with empty caches."""
    for variable in ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PEDRA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("pedra_fast.models.folders.gettempdir", lambda: tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    others = {"config.json": b"{}", "pytorch_model.bin": b"pickle", "onnx/config.json": b"{}"}
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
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
    """The options of each export. A detector's "weights" are the score of its one person."""
    made = []

    def export(program, name, arguments):
        revision, checkpoint, folder, *options = arguments
        if program == "detectors.quantize":
            shutil.copy(Path(*options, "detector.onnx"), Path(folder, "detector.int8.onnx"))
            Path(folder, "detector.int8.json").write_text('{"accepted": true, "reason": ""}')
            return
        made.append(options)
        card = {"model": name, "revision": revision}
        if program == "detectors.export":
            stem, score = "detector", Path(checkpoint, "model.safetensors").read_text()
            card |= {"labels": ["person"], "fixed_size": None, "stretch": False}
        else:
            stem, score = "network", 0
            card |= {"task": options[0], "size": list(map(int, options[1].split("x")))}
        onnx.save(onnx.parser.parse_model(GRAPH % score), Path(folder, f"{stem}.onnx"))
        Path(folder, f"{stem}.json").write_text(json.dumps(card))

    monkeypatch.setattr("pedra_fast.models.cache._run_exporter", export)
    return made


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


def score_seen(announce=pytest.fail):
    [people] = detect(Detector.load(DETECTOR, announce, Hardware()), np.zeros((64, 64, 3), "u1"))
    return people.score.item()


def test_a_moved_read_only_cache_serves_with_no_network(pedra, tmp_path, monkeypatch, unplug):
    status, out, _ = pedra("fetch", "--detector", NAME, "--out", tmp_path / "to move")
    assert status == 0 and f"export PEDRA_CACHE='{tmp_path}/to move'" in out and OLD in out
    cache = (tmp_path / "to move").rename(tmp_path / "cache")
    files = [path for path in cache.rglob("*") if not path.is_dir()]
    assert not any(path.is_symlink() or bytes(tmp_path) in path.read_bytes() for path in files)
    weights = cache / "weights/v1/lab--finder" / OLD
    record = json.loads((weights / "pedra-record.json").read_text())
    assert (record["version"], record["name"], record["revision"]) == (1, NAME, OLD)
    assert record["files"]["model.safetensors"]["sha256"] == hashlib.sha256(b"0.75").hexdigest()
    assert len(list(weights.iterdir())) == 3 and not (tmp_path / "home").exists()

    make_read_only(monkeypatch, cache)
    before, attempts = listing(tmp_path), unplug()
    ready_detector(DETECTOR, pytest.fail, uses_onnxruntime=True)
    assert (score_seen(), revision_at_hand(NAME)) == (0.75, OLD)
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
        assert readiness.revision_at_hand("lab/absent") is None
        settings = Settings(detector={{"model": "{NAME}"}}).detector
        readiness.ready_detector(settings, sys.exit, uses_onnxruntime=True)
        assert not {{"torch", "transformers", "onnxruntime", "huggingface_hub"}} & set(sys.modules)
        with folders.scratch_folder() as folder:
            assert folder.parent == folders.spare_folder()
        assert os.environ["CUPY_CACHE_DIR"] == str(folders.spare_folder() / "cupy")
    """
    variables = os.environ | {"TMPDIR": str(tmp_path), "HOME": str(tmp_path / "cache")}
    variables.pop("CUPY_CACHE_DIR", None)
    subprocess.run([*isolated, sys.executable, "-c", program], check=True, env=variables)


def test_a_revision_stays_until_another_is_asked_for(fetch, hub, exports, unplug):
    fetch()
    hub.refs["main"] = NEW
    assert fetch()[0]["revision"] == OLD
    assert fetch(detector=f"{NAME}@main")[0]["revision"] == NEW and score_seen() == 0.5
    fetch(detector=f"{NAME}@v2")
    unplug()
    assert actions(fetch(detector=f"{NAME}@v2")[0]) == ["kept"] * 3
    fetch(detector=f"{NAME}@{OLD}")
    assert score_seen() == 0.75 and len(exports) == 2


def test_what_scoring_has_cached_is_copied_and_a_fetched_model_comes_first(
    fetch, hub, exports, tmp_path, monkeypatch
):
    assert score_seen(lambda _: None) == 0.75 and revision_at_hand(NAME) == OLD
    hub.refs["main"], hub.requests[:] = NEW, []
    assert actions(fetch("--out", tmp_path / "other")[0]) == ["copied"] * 3
    assert not any(path.is_symlink() for path in (tmp_path / "other").rglob("*"))
    assert len(exports) == 1 and not hub.requests

    (hub_cache.cached_snapshot(NAME) / "model.safetensors").write_text("0.25")
    assert actions(fetch()[0]) == ["downloaded", "kept", "kept"]
    fetch(detector=f"{NAME}@v2")
    assert score_seen() == 0.5


@pytest.mark.parametrize(
    "file", ["model.safetensors", "detector.onnx", "pedra-record.json", "in-use.json"]
)
def test_damage_is_named_and_repaired(fetch, pedra, hub, tmp_path, file):
    fetch()
    hub.refs["main"] = NEW
    for path in (tmp_path / "cache").rglob(file):
        path.write_bytes(path.read_bytes()[:2])
    with pytest.raises(ModelError, match=r"is damaged .*run pedra fetch"):
        ready_detector(DETECTOR, pytest.fail, uses_onnxruntime=True)
    assert ("is damaged" in pedra("doctor")[1]) == (file != "detector.onnx")
    fetch()
    assert score_seen() == 0.75


def test_only_a_checksum_finds_a_changed_byte(fetch, tmp_path):
    weights = tmp_path / "cache" / fetch()[0]["weights"]["path"] / "model.safetensors"
    weights.write_text("0.74")
    assert actions(fetch()[0]) == ["repaired", "kept", "kept"] and weights.read_text() == "0.75"


def test_fetches_at_once_share_the_work_and_clear_up_after_a_killed_one(tmp_path, hub, exports):
    from pedra_fast.models.fetching import Fetcher, Request

    leftover = tmp_path / f"cache/weights/v1/lab--finder/{OLD}.partial"
    leftover.mkdir(parents=True)
    (leftover / "half.safetensors").touch()
    assert revision_at_hand(NAME) is None
    fetcher = Fetcher(cache=tmp_path / "cache", runtime="auto", pictures=[], announce=print)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(fetcher.fetch, [Request.parse("detector", NAME)] * 3))
    assert sorted(result.weights.action for result in results) == ["downloaded", "kept", "kept"]
    assert len(exports) == 1 and score_seen() == 0.75
    assert not [*tmp_path.rglob("*.partial"), *tmp_path.rglob("half.*")]


def test_a_failed_fetch_leaves_the_old_revision_in_use(fetch, pedra, monkeypatch):
    def fail(*_):
        raise ModelError("cannot be exported")

    fetch()
    monkeypatch.setattr("pedra_fast.models.cache._run_exporter", fail)
    assert pedra("fetch", "--detector", f"{NAME}@v2")[0] == 2 and score_seen() == 0.75


def test_a_missing_model_fails_soon_behind_a_silent_firewall(monkeypatch):
    monkeypatch.setattr("pedra_fast.models.hub._PATIENCE", 0.2)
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
    ],
)
def test_bad_calls_get_one_line(pedra, hub, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    hub.models["lab/pickled", OLD] = {"config.json": b"{}", "pytorch_model.bin": b"pickle"}
    status, out, err = pedra("fetch", "--detector", NAME, *options)
    assert (status, out) == (2, "") and message in err.splitlines()[-1]
    assert not list(tmp_path.rglob("in-use.json"))


def test_a_folder_keeps_its_weights_and_gets_an_export(fetch, hub, tmp_path):
    (folder := tmp_path / "own@2").mkdir()
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_text("0.5")
    [model] = fetch(detector=folder)
    assert model["weights"] is None and model["revision"] == revision_at_hand(str(folder))
    ready_detector(
        Settings(detector={"model": str(folder)}).detector, pytest.fail, uses_onnxruntime=True
    )
    assert not hub.requests


def test_the_hubs_cache_and_names_are_read_as_huggingface_hub_does():
    for name in ["a", "a/b.c-d", "a/b/c", "a--b", "a..b", "-a", "a.git", "é", "a" * 97, "", "a/"]:
        try:
            huggingface_hub.utils.validate_repo_id(name)
        except ValueError:
            assert not hub_cache.is_hub_name(name)
        else:
            assert hub_cache.is_hub_name(name)
    program = "from huggingface_hub import constants; print(constants.HF_HUB_CACHE, end='')"
    theirs = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert hub_cache.hub_cache_folder() == Path(theirs)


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
