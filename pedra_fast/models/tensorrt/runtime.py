from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from threading import Event
from typing import TypeAlias

from ...errors import first_line
from ...kernels.arrays import Array
from ..gpu import Gpu
from ..runtime import Answer, Network, OnnxRuntime, RuntimeRecord
from .building import build_plan
from .engine import Engine
from .library import EngineError, Library
from .store import StoredEngine

_Shapes: TypeAlias = dict[str, tuple[int, ...]]
_MOST_LOADED = 4


def _length(batch: Mapping[str, Array]) -> int:
    return len(next(iter(batch.values())))


def _rows(batch: Answer, first: int, count: int = 1) -> Answer:
    return {name: array[first : first + count] for name, array in batch.items()}


class TensorRtRuntime:
    """Keeps an engine for each shape of input. Call it on the GPU's own stream."""

    def __init__(
        self,
        library: Library,
        network: Network,
        gpu: Gpu,
        precision: str,
        batch_size: int,
        announce: Callable[[str], None],
    ) -> None:
        self._library, self._network, self._gpu, self._announce = library, network, gpu, announce
        self.batch_size = self._first_batch_size = batch_size
        self.record = RuntimeRecord(
            name="tensorrt", library=library.name, gpu=gpu.name, precision=precision
        )
        # With the largest batch of each. The last used comes last.
        self._engines: dict[str, tuple[Engine, int]] = {}

    def run(self, inputs: Mapping[str, Array]) -> Answer:
        shapes = {name: tuple(array.shape[1:]) for name, array in inputs.items()}
        loaded = self._engines.pop(str(shapes), None)
        for other, _ in self._engines.values():
            other.release_buffers()
        if loaded is None:
            self._engines = dict(list(self._engines.items())[1 - _MOST_LOADED :])
            self._gpu.release_spare_memory()
            try:
                loaded = self._engine_for(shapes, inputs)
            except (TypeError, ValueError) as error:  # how its bindings fail to make an object
                raise EngineError(f"{self._library.name} failed ({first_line(error)})") from error
        engine, largest_batch = self._engines[str(shapes)] = loaded
        if _length(inputs) > largest_batch:
            raise MemoryError("there was no room to build an engine for this batch")
        return engine.run(inputs)

    def _stored(self, shapes: _Shapes, batch_size: int) -> StoredEngine:
        traits = f"batch{batch_size}", self.record.precision, self._library.name
        card = self._gpu.name, self._gpu.architecture
        return StoredEngine(self._network.graph, shapes, *traits, *card)

    def _load(self, stored: StoredEngine) -> Engine | None:
        """A plan from another build of the same version may be refused, and is then made again."""
        with suppress(EngineError):
            if plan := stored.plan():
                return Engine(self._library, plan)
        return None

    def _engine_for(self, shapes: _Shapes, inputs: Mapping[str, Array]) -> tuple[Engine, int]:
        # An engine for the full batch also serves a halved one.
        if engine := self._load(self._stored(shapes, self._first_batch_size)):
            return engine, self._first_batch_size
        stored = self._stored(shapes, self.batch_size)
        with nullcontext() if stored.rejection() else stored.locked():
            engine = self._load(stored)
            if engine is None and not stored.rejection():
                try:
                    plan = self._build(shapes)
                    engine = self._verified(Engine(self._library, plan), inputs)
                    stored.accept(plan)
                except EngineError as error:
                    stored.reject(str(error))
                    if not stored.rejection():
                        raise
                except OSError as error:  # not remembered, since the next run may find room
                    raise EngineError(
                        f"an engine's scratch files cannot be written ({first_line(error)}); "
                        "make room in PEDRA_CACHE, or in TMPDIR if that is read-only"
                    ) from error
        if engine is None:
            mend = f"to build again, remove {stored.rejection_path}"
            raise EngineError(f"{stored.rejection()}; {mend}")
        return engine, self.batch_size

    def _build(self, shapes: _Shapes) -> bytes:
        """On a thread, since TensorRT would swallow a Ctrl-C that came up in its logger."""
        sizes = ", ".join("x".join(map(str, shape)) for shape in shapes.values())
        self._announce(f"Building a TensorRT engine for {sizes}; this may take minutes, once")
        recipe = self._network.graph, shapes, self.batch_size, self.record.precision
        with ThreadPoolExecutor(1, initializer=self._gpu.device.use) as builder:
            cancelled = Event()
            try:
                return builder.submit(build_plan, self._library, *recipe, cancelled).result()
            finally:
                cancelled.set()

    def _verified(self, engine: Engine, inputs: Mapping[str, Array]) -> Engine:
        network, source = self._network, OnnxRuntime(self._network.graph)
        probes = network.probes({name: array[:1].get() for name, array in inputs.items()})
        # Pairs show whether a batch is treated as the source treats it, and need little memory.
        for first in range(0, _length(probes), step := min(self.batch_size, 2)):
            batch = _rows(probes, first, step)
            answer = engine.run({name: self._gpu.cupy.asarray(a) for name, a in batch.items()})
            expected = source.run(batch)
            for row in range(_length(batch)):
                if fault := network.disagreement(_rows(answer, row), _rows(expected, row)):
                    raise EngineError(
                        f"the {self.record.precision} engine of {self._library.name} {fault}"
                    )
        return engine
