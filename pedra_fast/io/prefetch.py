"""Prefetches the items of an iterator on a background thread."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


class Prefetcher(Iterator[_Item]):
    """Starts at once, and pauses while the queued items' total `size_of` is `limit` or more.

    An exception in the producer is raised in the consumer, after the items before it. Call `close`,
    or the thread may block forever.
    """

    def __init__(
        self, items: Iterable[_Item], limit: int, size_of: Callable[[_Item], int] = lambda _: 1
    ) -> None:
        self._limit, self._size_of = limit, size_of
        self._queue: deque[_Item] = deque()
        self._queued_size = 0
        self._end: BaseException | None = None
        self._condition = threading.Condition()
        self._thread = threading.Thread(target=self._produce, args=(items,), daemon=True)
        self._thread.start()

    def _produce(self, items: Iterable[_Item]) -> None:
        end: BaseException = StopIteration()
        try:
            for item in items:
                with self._condition:
                    self._queue.append(item)
                    self._queued_size += self._size_of(item)
                    self._condition.notify_all()
                    self._condition.wait_for(lambda: self._end or self._queued_size < self._limit)
                    if self._end:
                        return
        except BaseException as error:
            end = error
        with self._condition:
            self._end = self._end or end
            self._condition.notify_all()

    def __next__(self) -> _Item:
        with self._condition:
            self._condition.wait_for(lambda: self._queue or self._end)
            if not self._queue:
                assert self._end is not None
                raise self._end
            item = self._queue.popleft()
            self._queued_size -= self._size_of(item)
            self._condition.notify_all()
            return item

    def close(self) -> None:
        """Joins the thread, so that none is inside native code when Python exits."""
        with self._condition:
            self._end = StopIteration()
            self._condition.notify_all()
        self._thread.join()
        self._queue.clear()
