"""Chooses the device and the runtime."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from ..errors import MissingExtraError, ModelError, UsageError
from ..io.options import checked_choice
from .fallback import WithFallback, stand_in
from .gpu import Gpu, count_gpus
from .runtime import Network, OnnxRuntime, Runtime
from .tensorrt.library import installed_library

RUNTIMES = ("auto", "onnxruntime", "tensorrt", "torch")


@dataclass(frozen=True)
class Choice:
    """What the user asked for. It holds no device, so it can go to another process."""

    on_gpu: bool
    card: int | None  # None is any
    runtime: str

    @classmethod
    def of(cls, device: object = None, runtime: str | None = None) -> Self:
        """`device` may be torch's."""
        runtime = checked_choice("runtime", "auto" if runtime is None else runtime, RUNTIMES)
        if device is None:
            device = "cuda" if runtime == "tensorrt" else "cpu"
        if isinstance(device, int):
            device = f"cuda:{device}"
        if not (
            named := re.fullmatch(r"cpu(?::0)?|(cuda)(?::(\d{1,4}))?", str(device).strip().lower())
        ):
            raise UsageError(f"device: expected cpu, cuda or cuda:N, got {device!r}")
        if runtime == ("onnxruntime" if named[1] else "tensorrt"):
            raise UsageError(
                f"runtime: {runtime} does not run on {device}; leave out one of the two"
            )
        return cls(bool(named[1]), int(named[2]) if named[2] else None, runtime)

    def cards(self) -> list[int | None]:
        """A place for each worker; None is as chosen. Refuses what this machine lacks."""
        count = count_gpus(self.card) if self.on_gpu else 0
        if self.runtime == "tensorrt":
            installed_library()
        return [*range(count)] if count and self.card is None else [None]

    def open(self, *, stay: bool = False) -> "Hardware":
        self.cards()
        return Hardware(Gpu(self.card, stay=stay) if self.on_gpu else None, self.runtime)


@dataclass(frozen=True)
class Hardware:
    gpu: Gpu | None = None
    runtime: str = "auto"

    @staticmethod
    def choose(
        device: object = None, runtime: str | None = None, *, stay: bool = False
    ) -> "Hardware":
        return Choice.of(device, runtime).open(stay=stay)

    @property
    def uses_onnxruntime(self) -> bool:
        return self.gpu is None and self.runtime != "torch"

    @property
    def needs_graph(self) -> bool:
        """Whether `start` will want a network's export."""
        if self.gpu is None or self.runtime != "auto":
            return self.runtime != "torch"
        try:
            installed_library()
        except MissingExtraError:
            return False
        return True

    def start(
        self, network: Network, precision: str, batch_size: int, announce: Callable[[str], None]
    ) -> Runtime:
        """`precision` and `batch_size` hold on a GPU."""
        if self.uses_onnxruntime:
            int8 = network.int8_graph
            return OnnxRuntime(int8, "int8") if int8 else OnnxRuntime(network.graph)

        def start_torch() -> Runtime:
            from .torch_runtime import TorchRuntime

            options = (precision, batch_size) if self.gpu else ("float32", 1)
            return TorchRuntime(network, self.gpu, *options)

        try:
            if self.gpu is None or self.runtime == "torch":
                return start_torch()
            from .tensorrt.runtime import TensorRtRuntime

            try:
                library = installed_library()
            except MissingExtraError as absence:
                return stand_in(start_torch(), str(absence), announce)
            fast = TensorRtRuntime(library, network, self.gpu, precision, batch_size, announce)
            return fast if self.runtime == "tensorrt" else WithFallback(fast, start_torch, announce)
        except MemoryError as error:
            raise ModelError(f"the network does not fit in memory ({error}); free some") from error
