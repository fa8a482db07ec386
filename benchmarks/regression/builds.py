"""Builds a commit or the working tree, each into an environment of its own.

An environment borrows this one's packages through a .pth file. Python does not read the .pth files
in a folder that is added that way, so the editable install's import hook is never loaded.
"""

import fcntl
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

from . import ROOT, CannotRunError
from .git import git

WORK = ROOT / "build/compare"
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

    def start_afresh(self):
        venv.create(self.folder, clear=True, symlinks=True)
        (self.packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()) + "\n")


@contextmanager
def sole_use():
    """A second comparison would replace the tree's build under the first."""
    WORK.mkdir(parents=True, exist_ok=True)
    with (WORK / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CannotRunError("Another comparison is running in this checkout.") from None
        yield


def _toolchain_folder():
    """A kept build serves only while a new one would be built in the same way."""
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    try:
        version = subprocess.check_output([*compiler, "--version"])
    except (OSError, subprocess.CalledProcessError):
        raise CannotRunError(f"The compiler {compiler[0]} does not run.") from None
    tools = [metadata.version(name) for name in ("pybind11", "scikit-build-core")]
    facts = [version, sys.version, sys.prefix, tools, [*map(os.environ.get, BUILD_VARIABLES)]]
    return WORK / hashlib.sha256(repr(facts).encode()).hexdigest()[:8]


def _install(name, source, objects, build):
    print(f"Building {name}", file=sys.stderr)
    build.start_afresh()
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
    """Only what has changed is compiled again."""
    folder = _toolchain_folder()
    # As long as a commit's name, so that no path differs in length between the sides.
    build = Build(folder / "working-tree")
    _install("the working tree", ROOT, folder / "objects", build)
    return build
