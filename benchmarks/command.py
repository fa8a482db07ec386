"""Runs `pedra score` as a user would."""

import os
import subprocess
import sys
from contextlib import suppress

import psutil


def run_score(*arguments, threads=None, stdout=subprocess.DEVNULL):
    """Gives the most memory, in MB, that its processes held together."""
    environment = os.environ | ({"PEDRA_NUM_THREADS": str(threads)} if threads else {})
    line = [sys.executable, "-m", "pedra_fast", "score", *map(str, arguments)]
    process, peak = psutil.Popen(line, stdout=stdout, env=environment), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.25)
    assert process.returncode == 0
    return peak / 1e6
