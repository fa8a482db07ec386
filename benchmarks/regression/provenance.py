"""The commit and the machine that a result came from. Nothing here names the host or its user."""

import platform
import subprocess
from importlib import metadata
from pathlib import Path

from . import ROOT, CannotRunError

LIBRARIES = ("numpy", "scipy", "pandas", "pyarrow", "numba", "torch", "onnxruntime", "av")


def git(*arguments):
    """The command's output, or None if it fails, as it does outside a clone."""
    try:
        result = subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return result.stdout


def resolve_commit(ref):
    commit = git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if not commit:
        raise CannotRunError(f"git knows no commit {ref!r} here. Is it misspelt, or not fetched?")
    return commit.decode().strip()


def tree_state():
    head = git("rev-parse", "--verify", "--quiet", "HEAD")
    changes = git("--no-optional-locks", "status", "--porcelain")
    return {"commit": head.decode().strip() if head else None, "dirty": bool(changes)}


def commit_label(state):
    return (state["commit"] or "unknown")[:7] + "+" * state["dirty"]


def processor():
    if platform.system() == "Darwin":
        command = ["sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.check_output(command, text=True).strip()
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()


def _library_versions():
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
        "libraries": {"python": platform.python_version(), **dict(_library_versions())},
    }


def machine_title(machine):
    """The key of a machine's history. It omits library versions, so upgrades do not split it."""
    return "{cpu}, {threads} threads, {simd}, {system}".format(**machine)
