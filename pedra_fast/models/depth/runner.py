"""Runs a network whose export holds one size of picture, from the host to the host."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...errors import ModelError, PedraError, first_line, is_out_of_memory
from ...kernels.arrays import NDArray
from ..hub import Checkpoint
from ..preprocess import Size
from ..runtimes.base import NamedArrays, Network, Runtime, RuntimeRecord
from ..runtimes.hardware import Hardware, mark_fallback
from . import comparison
from .card import Task

# How torch and ONNX Runtime say that the host's memory is full.
_HOST_IS_FULL = ("can't allocate memory", "Failed to allocate", "bad_alloc")
_NO_GRAPH = Path()  # torch never opens it


@dataclass(kw_only=True)
class Runner:
    """Keeps one runtime at a time, since each holds gigabytes of weights."""

    checkpoint: Checkpoint
    task: Task
    load_torch: Callable[[], Any]
    hardware: Hardware
    precision: str
    announce: Callable[[str], None]
    largest_batch: Callable[[Size], int] = lambda size: 1
    _started: dict[Size | None, Runtime] = field(default_factory=dict, init=False)
    _refusals: dict[Size, str] = field(default_factory=dict, init=False)
    _was_full: bool = field(default=False, init=False)

    def record(self, usual_size: Size) -> RuntimeRecord:
        """Of what gave the last answer. Before any, it starts a runtime for `usual_size`."""
        return (next(iter(self._started.values()), None) or self.start(usual_size)).record

    def start(self, size: Size) -> Runtime:
        key = size if self.hardware.needs_graph else None
        if key not in self._started:
            self._started.clear()
            self._started[key] = self._start_export(size) if key else self._start(self.hardware)
        return self._started[key]

    def _start_export(self, size: Size) -> Runtime:
        from ..cache import exported_depth_graph

        is_auto = self.hardware.runtime == "auto"
        # A failed export has cost minutes, and the next clip would pay them again.
        if size not in self._refusals:
            try:
                graph = exported_depth_graph(
                    self.checkpoint, self.task, size, self.announce, only_once=is_auto
                )
            except ModelError as error:
                self._refusals[size] = str(error)
            else:
                return self._start(self.hardware, graph, self.largest_batch(size))
        if not is_auto:
            raise ModelError(self._refusals[size])
        in_torch = self._start(replace(self.hardware, runtime="torch"))
        return mark_fallback(in_torch, self._refusals[size], self.announce)

    def _start(self, hardware: Hardware, graph: Path = _NO_GRAPH, batch: int = 1) -> Runtime:
        network = Network(
            graph=graph,
            load_torch=self._load_torch,
            probes=comparison.probes,
            disagreement=comparison.disagreement,
            autocasts=self.task == "reconstruction",
        )
        return hardware.start(network, self.precision, batch, self.announce)

    def _load_torch(self) -> Any:
        try:
            return self.load_torch()
        except MemoryError:
            raise
        except ModelError as error:
            raise ModelError(f"{self.checkpoint.name}: {error}") from error
        except Exception as error:  # those of safetensors have no base class but this
            raise ModelError(
                f"{self.checkpoint.name}: cannot be loaded ({first_line(error)}); "
                "fetch or save the model again"
            ) from error

    def run(self, pixels: NDArray) -> NamedArrays:
        """`pixels` is [B, 3, height, width]. A full device raises MemoryError."""
        runtime, gpu = self.start((pixels.shape[3], pixels.shape[2])), self.hardware.gpu
        if self._was_full:  # the engine for the largest batch may be what did not fit
            runtime.batch_size, self._was_full = len(pixels), False
        try:
            with gpu.as_current() if gpu else nullcontext():
                return runtime.run({"pixels": gpu.cupy.asarray(pixels) if gpu else pixels})
        except (MemoryError, RuntimeError) as error:
            cause = error.__cause__ or error
            if not (is_out_of_memory(cause) or any(sign in str(cause) for sign in _HOST_IS_FULL)):
                if isinstance(error, PedraError) or gpu is None:
                    raise
                raise ModelError(f"the {gpu.name} failed ({first_line(error)})") from error
            shortage, self._was_full = first_line(cause), True
        # Only here has the traceback let go of the failed run's tensors.
        if gpu:
            gpu.release_spare_memory()
        raise MemoryError(shortage)

    def not_finite(self, record: RuntimeRecord) -> ModelError:
        is_half = record.precision != "float32"
        mend = 'set depth.gpu_precision to "float32"' if is_half else "its weights may be damaged"
        return ModelError(f"{self.checkpoint.name} gave NaN; {mend}")
