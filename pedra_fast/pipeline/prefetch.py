"""Decodes the coming videos on threads, so that a GPU does not wait for one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..io.ahead import Ahead
from ..io.video import Frame, Video
from ..kernels import get_num_threads

_MOST_VIDEOS = 8
_BYTES_PER_VIDEO = 128 << 20


def _video_then_pictures(open_video: Callable[[], Video]) -> Iterator[Any]:
    yield (video := open_video())
    yield from video


def _size(item: Video | Frame) -> int:
    return item.image.nbytes if isinstance(item, Frame) else 0


class Decoders:
    """Each of the videos must be taken, in order."""

    def __init__(self, openers: Iterable[Callable[[], Video]]) -> None:
        self._coming = deque(openers)
        self._running: deque[Ahead[Any]] = deque()
        self._taken: Ahead[Any] | None = None
        self._count = min(max(get_num_threads() // 2, 2), _MOST_VIDEOS)

    def take(self) -> tuple[Video, Iterator[Frame]]:
        """The next video and its pictures. Those of the one before end here."""
        if self._taken:
            self._taken.close()
        while self._coming and len(self._running) < self._count:
            items = _video_then_pictures(self._coming.popleft())
            self._running.append(Ahead(items, _BYTES_PER_VIDEO, _size))
        self._taken = self._running.popleft()
        return next(self._taken), self._taken

    def close(self) -> None:
        for decoder in filter(None, [self._taken, *self._running]):
            decoder.close()
