"""Remembers the detector's answers on disk, by the graph and the pixels that it was given.

So a change to anything around the network is measured anew, and only new inputs cost time.
"""

import hashlib
import io
import sqlite3

import numpy as np
from regression import ROOT

from pedra_fast.models.runtime import OnnxRuntime

PATH = ROOT / "build/accuracy/answers.sqlite"
# Lower scores are stored as 0, which makes the file a tenth of the size. No setting here sees them.
FLOOR = 0.01


def install():
    """For every ONNX Runtime session that this process starts from now on."""
    start, run = OnnxRuntime.__init__, OnnxRuntime.run

    def started(runtime, graph, *options):
        start(runtime, graph, *options)
        PATH.parent.mkdir(parents=True, exist_ok=True)
        runtime.answers = sqlite3.connect(PATH, timeout=60, isolation_level=None)
        runtime.answers.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, answer BLOB)"
        )
        with graph.open("rb") as file:
            runtime.identity = hashlib.file_digest(file, "sha1")

    def answer_to(runtime, image):
        digest = runtime.identity.copy()
        digest.update(str(image.shape).encode() + image.tobytes())
        query = "SELECT answer FROM answers WHERE key = ?"
        if not (row := runtime.answers.execute(query, [digest.digest()]).fetchone()):
            answer = run(runtime, {"images": image[None]})
            answer["scores"][answer["scores"] < FLOOR] = 0
            np.savez_compressed(file := io.BytesIO(), **answer)
            row = [file.getvalue()]
            runtime.answers.execute("REPLACE INTO answers VALUES (?, ?)", [digest.digest(), *row])
        return dict(np.load(io.BytesIO(row[0])))

    def remembered(runtime, inputs):
        answers = [answer_to(runtime, image) for image in inputs["images"]]
        return {name: np.concatenate([each[name] for each in answers]) for name in answers[0]}

    OnnxRuntime.__init__, OnnxRuntime.run = started, remembered
