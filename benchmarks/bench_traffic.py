"""`pedra traffic verify` on 1,000 outputs' tracks, beside only decoding 100 of their videos."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest

from pedra_fast import kernels
from pedra_fast.io.manifest import manifest_csv
from pedra_fast.io.tables.mot import write_mot
from pedra_fast.traffic.example.rendering import render_frame, write_frames
from pedra_fast.traffic.example.scenes import FAULTS, PARTNERS, SyntheticScene, inject_faults
from pedra_fast.traffic.example.simulation import SIZE, Junction
from pedra_fast.traffic.records.files import to_json

pytestmark = pytest.mark.once

WORK, OUTPUTS, VIDEOS, FPS = "verifying 1,000 outputs", 1000, 100, 24


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The paper's 20 scenarios. Every other output has a fault."""
    folder, rng, rows = tmp_path_factory.mktemp("traffic"), np.random.default_rng(0), []
    junction = Junction(1)
    (folder / "topology.json").write_text(to_json(junction.topology))
    cases = [(SyntheticScene(seed, junction), kind) for seed in range(10) for kind in PARTNERS]
    (folder / "s").mkdir()
    for index, (scene, kind) in enumerate(cases):
        (folder / f"s/{index}.json").write_text(to_json(scene.scenario(kind)))
    for number in range(OUTPUTS):
        scene, kind = cases[index := number // 2 % len(cases)]
        faults = rng.choice(
            [name for name, fault in FAULTS.items() if kind in fault.kinds], number % 2
        )
        rollout = inject_faults(scene, kind, faults, rng)
        write_mot(folder / f"{number}.txt", rollout.tracks(rng, FPS))
        rows.append({"path": f"{number}.txt", "scenario": f"s/{index}.json"})
    (folder / "outputs.csv").write_text(manifest_csv(rows))
    write_frames(
        folder / "one.mp4", (render_frame(rollout, n / FPS, SIZE) for n in range(8 * FPS)), FPS
    )
    return folder


def bench_ours(time_call, folder):
    def verify():
        shutil.rmtree(out := folder / "results", ignore_errors=True)
        command = "-m", "pedra_fast", "traffic", "verify", folder / "outputs.csv", "--out", out
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
        return out / "scores.jsonl"

    lines = time_call(WORK, "ours", verify, rounds=3).read_text().splitlines()
    passes = np.array([json.loads(line)["automatic"]["success"] == "pass" for line in lines])
    assert len(passes) == OUTPUTS and passes[::2].mean() > 0.9 > 0.1 > passes[1::2].mean()


def bench_decoding(time_call, folder):
    """On all cores, and with no conversion to RGB. Drawn video decodes faster than any other."""

    def decode(_):
        with av.open(folder / "one.mp4") as container:
            return sum(1 for _ in container.decode(video=0))

    def decode_all():
        with ThreadPoolExecutor(kernels.get_num_threads()) as threads:
            return sum(threads.map(decode, range(VIDEOS)))

    assert time_call(WORK, "decoding 100 of the videos", decode_all, rounds=3) == VIDEOS * 8 * FPS
