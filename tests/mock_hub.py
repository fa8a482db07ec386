"""A small model hub on this machine, and an exporter that needs no torch."""

import hashlib
import json
import shutil
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import urlsplit

import onnx
import onnx.parser
from huggingface_hub import constants

GRAPH = """<ir_version: 8, opset_import: ["" : 18]>
one_person (uint8[1, H, W, 3] images) => (float[1, 1, 1] scores, float[1, 1, 4] boxes) {
    scores = Constant <value = float[1, 1, 1] {%s}> ()
    boxes = Constant <value = float[1, 1, 4] {0.5, 0.5, 0.25, 0.5}> ()
}"""


class MockHub(BaseHTTPRequestHandler):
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


def mock_exporter(calls, program, name, arguments):
    """Logs its options in `calls`. A detector's "weights" are the score of its one person."""
    revision, checkpoint, folder, *options = arguments
    if program == "detectors.quantize":
        shutil.copy(Path(*options, "detector.onnx"), Path(folder, "detector.int8.onnx"))
        Path(folder, "detector.int8.json").write_text('{"accepted": true, "reason": ""}')
        return
    calls.append(options)
    metadata = {"model": name, "revision": revision}
    if program == "detectors.export":
        stem, score = "detector", Path(checkpoint, "model.safetensors").read_text()
        metadata |= {"labels": ["person"], "fixed_size": None, "stretch": False}
    else:
        stem, score = "network", 0
        metadata |= {"task": options[0], "size": list(map(int, options[1].split("x")))}
    onnx.save(onnx.parser.parse_model(GRAPH % score), Path(folder, f"{stem}.onnx"))
    Path(folder, f"{stem}.json").write_text(json.dumps(metadata))
