"""Runs in a build's own Python, and answers the requests of `Process`, one JSON line each."""

import json
import os
import sys
import time
from importlib import import_module
from pathlib import Path

from . import ROOT


class WrongBuildError(Exception):
    pass


def require_origin(packages):
    """`extend_path` lets a module that this build lacks come from another installed copy."""
    for name, module in list(sys.modules.items()):
        file = name.partition(".")[0] == "pedra_fast" and getattr(module, "__file__", None)
        if file and not Path(file).resolve().is_relative_to(packages.resolve()):
            raise WrongBuildError(f"{name} came from {file}, and not from {packages}")


class Server:
    def __init__(self, packages, inputs):
        self.packages, self.inputs = Path(packages), Path(inputs)

    def start(self):
        for name in ("pedra_fast.kernels", "pedra_fast._core"):
            import_module(name)
        self.pedra = sys.modules["pedra_fast"]
        require_origin(self.packages)

    def machine(self):
        from .machine import describe_machine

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
    sys.path += [
        str(ROOT / part) for part in ("tests", "benchmarks/geometry", "benchmarks/tracking")
    ]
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
