"""The machine as far as it bears on a result. Nothing here names the host or its user."""

import platform
import subprocess
from importlib import metadata
from pathlib import Path

LIBRARIES = ("numpy", "scipy", "pandas", "pyarrow", "numba", "torch", "onnxruntime", "av")


def processor():
    if platform.system() == "Darwin":
        command = ["sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.check_output(command, text=True).strip()
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()


def _versions():
    for name in LIBRARIES:
        try:
            yield name, metadata.version(name)
        except metadata.PackageNotFoundError:
            continue


def describe_machine():
    from pedra_fast import _core, kernels

    return {
        "cpu": processor(),
        "threads": kernels.get_num_threads(),
        "simd": _core.simd_variant(),
        "system": platform.system(),
        "compiler": _core.compiler,
        "libraries": {"python": platform.python_version(), **dict(_versions())},
    }


def title_of(machine):
    """Machines with one title share a history, which an upgraded library does not break."""
    return "{cpu}, {threads} threads, {simd}, {system}".format(**machine)
