"""A fresh process of one build, as the comparison sees it."""

import json
import os
import select
import subprocess
from contextlib import suppress

from . import ROOT, CannotRunError

PATIENCE_SECONDS = 600


class WorkError(Exception):
    """The build raised, crashed, hung or gave a wrong answer."""


class Process:
    def __init__(self, build, inputs):
        self.build, self.inputs, self.child = build, inputs, None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def ask(self, *request):
        """After a crash, the next request starts another process."""
        if self.child is None:
            self._start()
        return self._exchange(request)

    def close(self):
        if child := self.child:
            self.child = None
            child.kill()
            with suppress(BrokenPipeError), child:
                pass

    def _start(self):
        # Its own cache, or one side would run the network that the other had exported.
        own = {"PYTHONPATH": str(ROOT / "benchmarks"), "PEDRA_CACHE": f"{self.build.folder}/cache"}
        with (self.build.folder / "run.log").open("w") as log:
            self.child = subprocess.Popen(
                [
                    self.build.python,
                    "-P",
                    "-m",
                    "regression.child",
                    self.build.packages,
                    self.inputs,
                ],
                env=os.environ | own,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        try:
            self._exchange(["start"])
        except WorkError as error:
            raise CannotRunError(f"{self.build.folder.name} cannot be imported: {error}") from None

    def _exchange(self, request):
        child = self.child
        with suppress(BrokenPipeError):
            print(json.dumps(request), file=child.stdin, flush=True)
        if not select.select([child.stdout], [], [], PATIENCE_SECONDS)[0]:
            self.close()
            raise WorkError(f"no answer in {PATIENCE_SECONDS} s")
        if not (line := child.stdout.readline()):
            status = child.wait()
            self.close()
            raise WorkError(f"a crash with status {status}")
        reply = json.loads(line)
        if "wrong_build" in reply:
            raise CannotRunError(reply["wrong_build"])
        if "error" in reply:
            raise WorkError(reply["error"])
        return reply["value"]
