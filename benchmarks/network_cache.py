"""Caches the detector's outputs on disk, by the graph and the input pixels.

So a change to anything around the network is measured anew, and only new inputs cost time.
"""

import hashlib
import io
import sqlite3

import numpy as np
from regression import ROOT

from pedra_fast.models.runtimes.onnx import OnnxRuntime

PATH = ROOT / "build/accuracy/answers.sqlite"
# Lower scores are stored as 0, which makes the file a tenth of the size. No setting here sees them.
FLOOR = 0.01


def install():
    """For every ONNX Runtime session that this process starts from now on."""
    start, run = OnnxRuntime.__init__, OnnxRuntime.run

    def cached_init(runtime, graph, *options):
        start(runtime, graph, *options)
        PATH.parent.mkdir(parents=True, exist_ok=True)
        runtime.database = sqlite3.connect(PATH, timeout=60, isolation_level=None)
        runtime.database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, answer BLOB)"
        )
        with graph.open("rb") as file:
            runtime.identity = hashlib.file_digest(file, "sha1")

    def outputs_for(runtime, image):
        digest = runtime.identity.copy()
        digest.update(str(image.shape).encode() + image.tobytes())
        query = "SELECT answer FROM answers WHERE key = ?"
        if not (row := runtime.database.execute(query, [digest.digest()]).fetchone()):
            outputs = run(runtime, {"images": image[None]})
            outputs["scores"][outputs["scores"] < FLOOR] = 0
            np.savez_compressed(file := io.BytesIO(), **outputs)
            row = [file.getvalue()]
            runtime.database.execute("REPLACE INTO answers VALUES (?, ?)", [digest.digest(), *row])
        return dict(np.load(io.BytesIO(row[0])))

    def cached_run(runtime, inputs):
        results = [outputs_for(runtime, image) for image in inputs["images"]]
        return {name: np.concatenate([each[name] for each in results]) for name in results[0]}

    OnnxRuntime.__init__, OnnxRuntime.run = cached_init, cached_run
