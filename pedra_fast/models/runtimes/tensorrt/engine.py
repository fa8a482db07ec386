"""Builds a TensorRT engine, and runs it on CuPy's current device and stream."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from threading import Event
from time import perf_counter
from typing import Any

from ....errors import needs_extra
from ....kernels.arrays import Array
from ....kernels.cuda.library import cupy
from ...folders import scratch_folder
from ..base import GraphAdapter, NamedArrays, batch_length
from .library import TensorRtLibrary

# A CUDA graph saves only launch overhead. One is captured once launching has taken this fraction of
# a run, for this many consecutive runs on the same buffers.
_LAUNCH_FRACTION, _RUNS_BEFORE_CAPTURE = 0.5, 3


def _cancelling_monitor(api: Any, cancelled: Event) -> Any:
    class Monitor(api.IProgressMonitor):  # type: ignore[misc]
        def phase_start(self, phase_name: str, parent_phase: str, num_steps: int) -> None:
            pass

        def phase_finish(self, phase_name: str) -> None:
            pass

        def step_complete(self, phase_name: str, step: int) -> bool:
            return not cancelled.is_set()

    return Monitor()


def build_plan(
    library: TensorRtLibrary,
    graph: Path,
    shapes: Mapping[str, tuple[int, ...]],
    batch: int,
    precision: str,
    cancelled: Event,
    adapter: GraphAdapter | None = None,
) -> bytes:
    """A serialised engine for batches of 1 to `batch` inputs. `shapes` omits the batch axis."""
    with needs_extra("onnx"):
        from .graph import prepared_graph

    api, require = library.api, library.require
    builder = api.Builder(library.logger)
    # Version 10 is weakly typed by default, and the flag's bit differs between versions.
    strongly_typed = 1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = require(builder.create_network(strongly_typed), "start")
    parser = api.OnnxParser(network, library.logger)
    with scratch_folder() as folder:
        half = precision == "float16" and (not adapter or adapter.allows_fp16)
        model = prepared_graph(graph, shapes, half, folder, adapter)
        require(parser.parse(model, str(folder / graph.name)), "read the graph")

        profile, config = builder.create_optimization_profile(), builder.create_builder_config()
        smallest = batch if adapter and adapter.fixed_batch else 1
        for name, shape in shapes.items():
            profile.set_shape(name, (smallest, *shape), (batch, *shape), (batch, *shape))
        require(config.add_optimization_profile(profile) >= 0, "take these shapes")
        monitor = _cancelling_monitor(api, cancelled)  # the config does not keep it alive
        config.progress_monitor = monitor
        return bytes(require(builder.build_serialized_network(network, config), "build an engine"))


class Engine:
    """A deserialised engine, with its execution context and buffers."""

    def __init__(self, library: TensorRtLibrary, plan: bytes) -> None:
        self._require, api = library.require, library.api
        self._runtime = api.Runtime(library.logger)
        engine = self._require(self._runtime.deserialize_cuda_engine(plan), "load an engine")
        self._engine = engine
        # With a user-managed workspace, a smaller batch needs less memory.
        self._options = api.ExecutionContextAllocationStrategy.USER_MANAGED
        if library.is_rtx:
            # TensorRT for RTX swaps kernels at run time, and so must capture CUDA graphs itself.
            allocation, self._options = self._options, engine.create_runtime_config()
            self._options.set_execution_context_allocation_strategy(allocation)
            self._options.cuda_graph_strategy = api.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
        self._context = self._require(
            engine.create_execution_context(self._options), "start an engine"
        )
        names = map(engine.get_tensor_name, range(engine.num_io_tensors))
        self._dtypes = {name: api.nptype(engine.get_tensor_dtype(name)) for name in names}
        self._may_capture = not library.is_rtx
        self.release_buffers()

    def release_buffers(self) -> None:
        self._buffers: dict[str, Array] = {}
        self._workspace: Array = None
        self._graph: Any = None
        self._batch, self._slow_launches = 0, 0

    def run(self, inputs: Mapping[str, Array]) -> NamedArrays:
        if (batch := batch_length(inputs)) != self._batch:
            self._bind(inputs)
            self._batch = batch
        for name, array in inputs.items():
            self._buffers[name][...] = array
        stream = cupy.cuda.get_current_stream()
        if self._may_capture and self._slow_launches == _RUNS_BEFORE_CAPTURE:
            self._capture(stream)

        start = perf_counter()
        if self._graph is None:
            self._require(self._context.execute_async_v3(stream.ptr), "run an engine")
        else:
            self._graph.launch(stream)
        launch_time = perf_counter() - start
        stream.synchronize()
        slow = self._graph is None and launch_time > _LAUNCH_FRACTION * (perf_counter() - start)
        self._slow_launches = self._slow_launches + 1 if slow else 0
        return {name: buffer.get() for name, buffer in self._buffers.items() if name not in inputs}

    def _bind(self, inputs: Mapping[str, Array]) -> None:
        self.release_buffers()
        context = self._context
        for name, array in inputs.items():
            self._require(context.set_input_shape(name, array.shape), "take this batch")
        buffers = {
            name: cupy.empty(tuple(context.get_tensor_shape(name)), dtype)
            for name, dtype in self._dtypes.items()
        }
        size = context.update_device_memory_size_for_shapes()
        self._buffers, self._workspace = buffers, cupy.empty(max(size, 1), "uint8")
        context.set_device_memory(self._workspace.data.ptr, size)
        for name, buffer in buffers.items():
            self._require(context.set_tensor_address(name, buffer.data.ptr), "bind a buffer")

    def _capture(self, stream: Any) -> None:
        """Captures a CUDA graph. An engine that synchronises with the host runs without one."""
        stream.begin_capture()
        try:
            launched = self._context.execute_async_v3(stream.ptr)
        finally:
            with suppress(cupy.cuda.runtime.CUDARuntimeError):
                self._graph = stream.end_capture()
        if not launched or self._graph is None:
            self._graph, self._may_capture = None, False
