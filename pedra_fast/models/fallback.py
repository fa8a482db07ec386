"""torch in another runtime's place, where no runtime was asked for by name."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ..kernels.arrays import Array
from .runtime import Answer, Runtime
from .tensorrt.library import EngineError


def stand_in(runtime: Runtime, reason: str, announce: Callable[[str], None]) -> Runtime:
    """Tells the user now, and in every result."""
    message = f"the network runs in torch ({runtime.record.precision}), since {reason}"
    runtime.record = replace(runtime.record, fallback=message)
    announce(message[0].upper() + message[1:])
    return runtime


class WithFallback:
    """Decides for each shape by itself, so that a clip's runtime does not depend on the others."""

    def __init__(
        self, fast: Runtime, start_torch: Callable[[], Runtime], announce: Callable[[str], None]
    ) -> None:
        self._fast, self._start_torch, self._announce = fast, start_torch, announce
        self.batch_size, self.record = fast.batch_size, fast.record
        self._torch: Runtime | None = None
        self._failed: dict[str, str] = {}  # the reason, by shape

    def run(self, inputs: Mapping[str, Array]) -> Answer:
        shapes = str([array.shape[1:] for array in inputs.values()])
        if shapes not in self._failed:
            self._fast.batch_size, self.record = self.batch_size, self._fast.record
            try:
                return self._fast.run(inputs)
            except EngineError as error:
                self._failed[shapes] = str(error)
        self._torch = self._torch or self._start_torch()
        if not (self.record.fallback or "").endswith(reason := self._failed[shapes]):
            self.record = stand_in(self._torch, reason, self._announce).record
        return self._torch.run(inputs)
