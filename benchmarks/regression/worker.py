"""A subprocess in one build's environment. `Worker` sends requests as JSON lines; `Server` replies.

Only the standard library is imported here, so that a fresh worker starts with nothing loaded.
"""

import json
import os
import select
import subprocess
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from . import ROOT, CannotRunError

TIMEOUT_SECONDS = 600
# Scene generators and ground truth, which the workloads share with the tests and `make accuracy`.
HELPER_FOLDERS = [ROOT / "tests", ROOT / "benchmarks/geometry", ROOT / "benchmarks/tracking"]


class WorkloadError(Exception):
    """The build raised, crashed, hung or gave a wrong answer."""


class Worker:
    """Starts its subprocess on the first request."""

    def __init__(self, build, inputs):
        self.build, self.inputs, self.child = build, inputs, None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def request(self, *message):
        """After a crash, the next request starts another process."""
        if self.child is None:
            self._start()
        return self._exchange(message)

    def close(self):
        if child := self.child:
            self.child = None
            child.kill()
            with suppress(BrokenPipeError), child:
                pass

    def _start(self):
        # Separate caches, or one side would run the network that the other had exported.
        env = {"PYTHONPATH": str(ROOT / "benchmarks"), "PEDRA_CACHE": f"{self.build.folder}/cache"}
        command = [self.build.python, "-P", "-m", "regression.worker"]
        with (self.build.folder / "run.log").open("w") as log:
            self.child = subprocess.Popen(
                [*command, self.build.packages, self.inputs],
                env=os.environ | env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        try:
            self._exchange(["start"])
        except WorkloadError as error:
            raise CannotRunError(f"{self.build.folder.name} cannot be imported: {error}") from None

    def _exchange(self, message):
        child = self.child
        with suppress(BrokenPipeError):
            print(json.dumps(message), file=child.stdin, flush=True)
        if not select.select([child.stdout], [], [], TIMEOUT_SECONDS)[0]:
            self.close()
            raise WorkloadError(f"no answer in {TIMEOUT_SECONDS} s")
        if not (line := child.stdout.readline()):
            status = child.wait()
            self.close()
            raise WorkloadError(f"a crash with status {status}")
        reply = json.loads(line)
        if "wrong_build" in reply:
            raise CannotRunError(reply["wrong_build"])
        if "error" in reply:
            raise WorkloadError(reply["error"])
        return reply["value"]


class WrongBuildError(Exception):
    """A module of pedra_fast was imported from outside the build under test."""


def require_origin(packages):
    """`extend_path` lets a module that this build lacks come from another installed copy."""
    for name, module in list(sys.modules.items()):
        file = name.partition(".")[0] == "pedra_fast" and getattr(module, "__file__", None)
        if file and not Path(file).resolve().is_relative_to(packages.resolve()):
            raise WrongBuildError(f"{name} came from {file}, and not from {packages}")


class Server:
    """Runs in the subprocess. Each method is one kind of request."""

    def __init__(self, packages, inputs):
        self.packages, self.inputs = Path(packages), Path(inputs)

    def start(self):
        for name in ("pedra_fast.kernels", "pedra_fast._core"):
            import_module(name)
        self.pedra = sys.modules["pedra_fast"]
        require_origin(self.packages)

    def machine(self):
        from .provenance import describe_machine

        return describe_machine()

    def prepare(self, name):
        """Warms the workload up, and checks its answer."""
        from .workloads import WORKLOADS

        self.work, self.check = WORKLOADS[name](self.pedra, self.inputs)
        self.answer = self.work()
        self.finish()

    def sample(self):
        self.answer = None
        start = time.perf_counter()
        self.answer = self.work()
        return time.perf_counter() - start

    def finish(self):
        self.check(self.answer)
        require_origin(self.packages)

    def measure(self, name):
        from .cases import CASES

        values = CASES[name].measure(self.pedra, self.inputs)
        require_origin(self.packages)
        return list(map(float, values))


def serve():
    sys.path += map(str, HELPER_FOLDERS)
    # Whatever the library prints must stay out of the replies.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    server = Server(*sys.argv[1:])
    for line in sys.stdin:
        request, *arguments = json.loads(line)
        try:
            reply = {"value": getattr(server, request)(*arguments)}
        except WrongBuildError as error:
            reply = {"wrong_build": str(error)}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve()
