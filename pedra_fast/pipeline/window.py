from collections.abc import Iterator
from dataclasses import dataclass, field

from ..io.footage import damaged
from ..kernels.arrays import NDArray


@dataclass
class Window:
    """Holds the arrays of a stream from the first frame that was last asked for."""

    stream: Iterator[tuple[int, NDArray]]
    held: dict[int, NDArray] = field(default_factory=dict)

    def take(self, frames: NDArray) -> list[NDArray]:
        self.held = {frame: array for frame, array in self.held.items() if frame >= frames[0]}
        while frames[-1] > max(self.held, default=-1) and (item := next(self.stream, None)):
            if item[0] >= frames[0]:
                self.held[item[0]] = item[1]
        if any(frame not in self.held for frame in frames.tolist()):
            raise damaged("a frame that came out before is missing")
        return [self.held[frame] for frame in frames.tolist()]
