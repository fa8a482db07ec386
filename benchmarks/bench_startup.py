"""Start-up time of the package and the command, against `import numpy`."""

import subprocess
import sys
from pathlib import Path

import pytest

COMMANDS = {
    "import numpy": [sys.executable, "-c", "import numpy; print(numpy)"],
    "ours, import kernels": [sys.executable, "-c", "import pedra_fast.kernels as k; print(k)"],
    "ours, --help": [Path(sys.executable).with_name("pedra"), "--help"],
}


@pytest.mark.parametrize("name", COMMANDS)
def bench_start(time_call, name):
    output = time_call("start-up", name, lambda: subprocess.check_output(COMMANDS[name]), rounds=9)
    assert b"module" in output or b"score" in output
