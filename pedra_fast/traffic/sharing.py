"""Shares many files of tracks out among processes. Their checks are too small for threads."""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from tempfile import TemporaryFile

from ..io.discovery import is_footage
from ..pipeline import Progress
from ..pipeline.config import ScoreConfig
from ..runs.executors.sizing import usable_cores
from .detecting import Finder
from .examining import Examiner
from .outputs import Output
from .storing import Verified

# As a run's workers are started, and for the same reasons.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
# A process takes as long to start as so many outputs take.
_WORTH_A_PROCESS = 100


def serve() -> None:
    plan, outputs = pickle.load(sys.stdin.buffer)
    examiner = Examiner(Finder(plan, Progress()), None, None)
    pickle.dump([*map(examiner.examine, outputs)], sys.stdout.buffer)


def examined(
    outputs: Sequence[Output],
    examine: Callable[[Output], Verified],
    plan: ScoreConfig,
    workers: int | None,
) -> Iterator[tuple[int, Verified]]:
    """Each with its place. This process takes the videos, a share of the tracks, and those of any
    process that fails, so that its error is raised here."""
    light = [at for at, own in enumerate(outputs) if not is_footage(own.path)]
    count = min(usable_cores() if workers is None else workers, len(light) // _WORTH_A_PROCESS)
    shares = [light[first::count][_WORTH_A_PROCESS // 2 :] for first in range(1, count)]
    with ExitStack() as stack:
        helpers = []
        for share in shares:
            given, taken = (stack.enter_context(TemporaryFile()) for _ in range(2))
            pickle.dump((plan, [outputs[at] for at in share]), given)
            given.seek(0)
            command = [sys.executable, "-c", _PROGRAM, *sys.path]
            helper = subprocess.Popen(command, stdin=given, stdout=taken, stderr=subprocess.DEVNULL)
            stack.enter_context(helper)
            stack.callback(helper.kill)
            helpers.append((helper, taken))
        for at in sorted(set(range(len(outputs))).difference(*shares)):
            yield at, examine(outputs[at])
        for share, (helper, taken) in zip(shares, helpers, strict=True):
            has_failed = helper.wait()
            taken.seek(0)
            found = (examine(outputs[at]) for at in share) if has_failed else pickle.load(taken)
            yield from zip(share, found, strict=True)
