"""Runs `pedra score` as a user would."""

import os
import subprocess
import sys
from contextlib import suppress

import psutil


def run_score(*arguments, threads=None, stdout=subprocess.DEVNULL):
    """Returns the peak resident memory of the command and its workers together, in MB."""
    environment = os.environ | ({"PEDRA_NUM_THREADS": str(threads)} if threads else {})
    command = [sys.executable, "-m", "pedra_fast", "score", *map(str, arguments)]
    process, peak = psutil.Popen(command, stdout=stdout, env=environment), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            processes = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in processes))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.25)
    assert process.returncode == 0
    return peak / 1e6
