"""The `pedra score --out` command, from files on disk to stored results."""

import compileall
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import av
import crowd_files
import numpy as np
import pandas as pd
import pytest
from command import run_score
from scenes import write_movie

import pedra_fast
from pedra_fast import kernels

pytestmark = pytest.mark.once

FILES, FILES_FOR_THE_SCRIPT, VIDEOS = 10_000, 200, 6
EXAMPLES = Path(__file__).parents[1] / "examples"


def record_of(run):
    return json.loads((run / "run.json").read_text())


@pytest.fixture(scope="module", autouse=True)
def compiled_as_when_installed():
    compileall.compile_dir(Path(pedra_fast.__file__).parent, quiet=1)


@pytest.fixture(scope="module", params=["trajectory", "track"])
def files(request, tmp_path_factory):
    """Their kind, their folder, and the flags that they need."""
    folder = tmp_path_factory.mktemp(request.param)
    flags = ["--fps", crowd_files.FPS]
    if request.param == "track":
        np.savetxt(folder / "H.txt", crowd_files.VIEW.homography)
        flags += [
            "--size",
            "{}x{}".format(*crowd_files.VIEW.size),
            "--homography",
            folder / "H.txt",
        ]
    clips = crowd_files.write_clips(folder / "clips", request.param, FILES)
    os.sync()
    yield request.param, clips, flags
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def peaks():
    return {}


@pytest.mark.parametrize("name", ["a tenth of the files", "ours", "ours, again"])
def bench_files(time_call, figure, files, peaks, name):
    kind, clips, flags = files
    is_tenth, work = name.startswith("a tenth"), f"10,000 {kind} files"
    inputs, run = (clips / "0", "tenth") if is_tenth else (clips, "whole")
    if name == "ours, again":
        run_score(inputs, *flags, "--out", clips.parent / run)
    peaks[name] = time_call(
        work,
        name,
        lambda: run_score(inputs, *flags, "--out", clips.parent / run),
        rounds=5 if name == "ours, again" else 1,
    )
    assert record_of(clips.parent / run)["counts"]["ok"] == FILES // (10 if is_tenth else 1)
    if name == "ours":
        figure(f"{work}, memory", peaks[name])
        if tenth := peaks.get("a tenth of the files"):
            figure(f"{work}, memory over a tenth's", peaks[name] / tenth)


@pytest.mark.parametrize("files", ["trajectory"], indirect=True)
def bench_script(time_call, files, tmp_path):
    chosen = sorted((files[1] / "0").iterdir())[:FILES_FOR_THE_SCRIPT]
    theirs = time_call(
        "10,000 trajectory files",
        f"pandas + SciPy, from {len(chosen)} files",
        lambda: crowd_files.script(chosen, tmp_path / "out.parquet", kernels.get_num_threads()),
        fraction=len(chosen) / FILES,
        rounds=1,
    )
    scores = pedra_fast.score(chosen, fps=crowd_files.FPS)
    ours = pd.DataFrame(clip.metrics for clip in scores.clips)
    names = theirs.columns.drop("clip")
    np.testing.assert_allclose(ours[names], theirs[names], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("files", ["trajectory"], indirect=True)
@pytest.mark.parametrize("workers", [1, 2])
def bench_workers_on_files(time_call, files, tmp_path, workers):
    _, clips, flags = files
    flags = [*flags, "--out", tmp_path / "run", "--workers", workers]
    name = {1: "one worker", 2: "ours, two workers"}[workers]
    time_call("files", name, lambda: run_score(clips, *flags, threads=workers), rounds=1)
    assert record_of(tmp_path / "run")["counts"]["ok"] == FILES
    shutil.rmtree(tmp_path / "run")


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """The example, shifted, so that no clip's results serve another."""
    folder = tmp_path_factory.mktemp("videos") / "clips"
    folder.mkdir()
    with av.open(EXAMPLES / "pets.mp4") as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    for shift in range(VIDEOS):
        write_movie(folder / f"{shift}.mp4", [np.roll(frame, 2 * shift, 1) for frame in frames], 7)
    subprocess.run([sys.executable, "-m", "pedra_fast", "fetch"], check=True)
    time.sleep(2)  # a file that has only just changed is hashed on every run
    return folder


@pytest.mark.parametrize("workers", [1, 2])
def bench_videos(time_call, figure, videos, workers):
    run, name = videos.parent / f"run{workers}", {1: "one worker", 2: "ours, two workers"}[workers]
    start = time.perf_counter()
    flags = ["--out", run, "--workers", workers]
    time_call("videos", name, lambda: run_score(videos, *flags, threads=workers), rounds=1)
    seconds, record = time.perf_counter() - start, record_of(run)
    assert record["counts"]["ok"] == VIDEOS
    if workers == 2:
        inside = record["last_job"]["stages"]["networks"] / workers
        figure("videos, time inside the network", 100 * inside / seconds)


def bench_videos_with_a_new_setting(time_call, videos):
    run, radii = videos.parent / "run2", [0.9, 0.8, 0.7]
    run_score(videos, "--out", run)

    def rerun():
        settings = videos.parent / "settings.toml"
        settings.write_text(f"version = 1\n[metrics]\ncollision_radius = {radii.pop()}\n")
        run_score(videos, "--out", run, "--settings", settings)

    time_call("videos", "ours, a new metric setting", rerun, rounds=len(radii))
    assert record_of(run)["summary"]["collision"] > 0
