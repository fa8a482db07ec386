"""Hands batches to a crew, and finds the clip that is to blame when one goes wrong."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from queue import SimpleQueue

from ...errors import ModelError
from .job import Batch, BatchResult
from .local import Executor
from .process import DIED


def dispatch(
    batches: Iterable[Batch], crew: Executor, *, networks_work: bool
) -> Iterator[tuple[Batch, BatchResult]]:
    """As they finish. One with a mishap is a single clip, which has failed. Until the networks are
    known to work, their error is the job's."""
    waiting, under_way = deque(batches), 0
    finished: SimpleQueue[tuple[Batch, Future[BatchResult]]] = SimpleQueue()

    def report(batch: Batch, future: Future[BatchResult]) -> None:
        finished.put((batch, future))

    while waiting or under_way:
        if waiting and under_way < crew.capacity:
            crew.submit(waiting[0], partial(report, waiting.popleft()))
            under_way += 1
            continue
        batch, future = finished.get()
        outcome, under_way = future.result(), under_way - 1
        if outcome.mishap is None:
            networks_work |= batch.is_heavy
        elif isinstance(outcome.mishap, ModelError) and not networks_work:
            raise outcome.mishap
        elif len(batch.subjects) > 1:
            waiting.extendleft(reversed(batch.singly()))
            continue
        elif outcome.mishap.code == DIED and not batch.deaths:
            # It may have been killed from outside.
            waiting.appendleft(replace(batch, deaths=1))
            continue
        yield batch, outcome
