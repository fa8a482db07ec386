"""Chooses the device and the runtime."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from ..errors import MissingExtraError, ModelError, UsageError
from ..io.options import checked_choice
from .fallback import WithFallback, stand_in
from .gpu import Gpu
from .runtime import Network, OnnxRuntime, Runtime
from .tensorrt.library import installed_library

RUNTIMES = ("auto", "onnxruntime", "tensorrt", "torch")


@dataclass(frozen=True)
class Hardware:
    gpu: Gpu | None = None
    runtime: str = "auto"

    @classmethod
    def choose(
        cls, device: object = None, runtime: str | None = None, *, stay: bool = False
    ) -> Self:
        """Refuses at once what cannot be had. `device` may be torch's."""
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
        gpu = Gpu(int(named[2]) if named[2] else None, stay=stay) if named[1] else None
        if runtime == "tensorrt":
            installed_library()
        return cls(gpu, runtime)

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
        if self.gpu is None and self.runtime != "torch":
            return OnnxRuntime(network.graph)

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
