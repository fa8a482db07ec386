"""Builds a commit or the working tree, each into a separate virtual environment.

An environment borrows this one's packages through a .pth file. Python does not read the .pth files
in a folder that is added that way, so the editable install's import hook is never loaded.
"""

import hashlib
import os
import shlex
import site
import subprocess
import sys
import sysconfig
import tempfile
import venv
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import filelock

from . import ROOT, CannotRunError
from .provenance import git

BUILD_ROOT = ROOT / "build/compare"
BUILD_VARIABLES = ("CC", "CXX", "CPPFLAGS", "CXXFLAGS", "LDFLAGS", "CMAKE_ARGS")


@dataclass(frozen=True)
class Build:
    folder: Path

    @property
    def python(self):
        return self.folder / "bin/python"

    @property
    def packages(self):
        return Path(sysconfig.get_path("purelib", "venv", {"base": str(self.folder)}))

    def create_environment(self):
        venv.create(self.folder, clear=True, symlinks=True)
        (self.packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()) + "\n")


@contextmanager
def build_lock():
    """A second comparison would replace the tree's build under the first."""
    BUILD_ROOT.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(BUILD_ROOT / "lock").acquire(timeout=0)
    except filelock.Timeout:
        raise CannotRunError("Another comparison is running in this checkout.") from None
    with lock:
        yield


def _toolchain_folder():
    """Keyed by compiler, Python, build tools and flags, so that no stale build is reused."""
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    try:
        version = subprocess.check_output([*compiler, "--version"])
    except (OSError, subprocess.CalledProcessError):
        raise CannotRunError(f"The compiler {compiler[0]} does not run.") from None
    tools = [metadata.version(name) for name in ("pybind11", "scikit-build-core")]
    toolchain = [version, sys.version, sys.prefix, tools, [*map(os.environ.get, BUILD_VARIABLES)]]
    return BUILD_ROOT / hashlib.sha256(repr(toolchain).encode()).hexdigest()[:8]


def _install(name, source, objects, build):
    print(f"Building {name}", file=sys.stderr)
    build.create_environment()
    log = build.folder / "build.log"
    command = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps"]
    command += ["--no-index", f"-Cbuild-dir={objects}", "--target", build.packages, source]
    with log.open("w") as file:
        if subprocess.run(command, stdout=file, stderr=file).returncode:
            raise CannotRunError(f"The build of {name} failed; see {log}")


def build_commit(commit):
    build = Build(_toolchain_folder() / commit[:12])
    if not (finished := build.folder / "finished").exists():
        with tempfile.TemporaryDirectory() as source:
            if (archive := git("archive", commit)) is None:
                raise CannotRunError(f"git cannot give the files of {commit[:7]}.")
            subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
            _install(commit[:7], source, Path(source) / "build", build)
        finished.touch()
    return build


def build_tree():
    """An incremental build."""
    folder = _toolchain_folder()
    # As long as a commit's name, so that no path differs in length between the sides.
    build = Build(folder / "working-tree")
    _install("the working tree", ROOT, folder / "objects", build)
    return build
