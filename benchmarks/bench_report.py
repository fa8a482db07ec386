"""`pedra report` on 5,000 clips: the whole command, the file's size, and the page in Chromium."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from report_helpers import stored, text_of, tree_of
from scenes import View, crowd, subset, write_mot

from pedra_fast.protocol.suites.prompts import DENSITIES, INTERACTIONS, prompt_name

pytestmark = pytest.mark.once

MODELS, CLIPS, PEOPLE, FRAMES, FPS = 5, 1000, (5, 15, 40), 51, 10
WORK = f"report of {MODELS * CLIPS:,} clips"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Tracks, which cost the report more than trajectories do. One person in each clip vanishes."""
    folder, view = tmp_path_factory.mktemp("report") / "clips", View()
    for model, clip in np.ndindex(MODELS, CLIPS):
        rows = crowd(model * CLIPS + clip, PEOPLE[clip % 3], FRAMES, FPS + 2 * model, noise=0.01)
        rows = view.boxes(subset(rows, (rows["id"] > 1) | (rows["frame"] < FRAMES // 2)))
        prompt = prompt_name(DENSITIES[clip % 3], INTERACTIONS[clip // 3 % 3], clip // 45)
        path = folder / f"model-{model}/{prompt}-{clip // 9 % 5}.txt"
        write_mot(path, rows | {"box": rows["box"].round(1)})
    return stored(folder, fps=FPS, size=view.size, homography=view.homography)


def pedra(*arguments):
    command = [sys.executable, "-m", "pedra_fast", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def report(run):
    pedra("report", run, "--out", page := run.with_name("page.html"))
    return page


def bench_command(time_call, run, capsys):
    page = time_call(WORK, "ours", lambda: report(run), rounds=3)
    measured = tree_of(page).findall(".//td[@data-status='measured']")
    assert [*map(text_of, measured)] == [f"{CLIPS:,}"] * MODELS
    with capsys.disabled():
        print(f"\n{WORK}: {page.stat().st_size / 1e6:.2f} MB")
    assert page.stat().st_size < 5e6


def bench_comparison_alone(time_call, run):
    assert "model-4" in time_call(
        WORK, "ours, compare alone", lambda: pedra("compare", run), rounds=3
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def bench_page_load(time_call, run):
    """From a new tab to the first frame after every image has loaded."""
    page = page if (page := run.with_name("page.html")).exists() else report(run)

    def load():
        (tab := browser.new_page()).goto(page.as_uri())
        tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        return tab

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = time_call(WORK, "ours, page load", load, rounds=3)
        assert tab.evaluate("[...document.images].filter(img => img.naturalWidth).length") > 40
