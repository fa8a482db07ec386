from collections.abc import Mapping
from pathlib import Path
from threading import Event
from typing import Any

from ...errors import needs_extra
from ..folders import scratch_folder
from .library import Library


def _monitor(api: Any, cancelled: Event) -> Any:
    class Monitor(api.IProgressMonitor):  # type: ignore[misc]
        def phase_start(self, phase_name: str, parent_phase: str, num_steps: int) -> None:
            pass

        def phase_finish(self, phase_name: str) -> None:
            pass

        def step_complete(self, phase_name: str, step: int) -> bool:
            return not cancelled.is_set()

    return Monitor()


def build_plan(
    library: Library,
    graph: Path,
    shapes: Mapping[str, tuple[int, ...]],
    batch: int,
    precision: str,
    cancelled: Event,
) -> bytes:
    """A serialised engine for batches of 1 to `batch` inputs, each of the given shape."""
    with needs_extra("video"):
        from .graph import prepared_graph

    api, require = library.api, library.require
    builder = api.Builder(library.logger)
    # Version 10 needs telling, and the flag's bit differs between versions.
    typed = 1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = require(builder.create_network(typed), "start")
    parser = api.OnnxParser(network, library.logger)
    with scratch_folder() as folder:
        model = prepared_graph(graph, shapes, precision == "float16", folder)
        require(parser.parse(model, str(folder / graph.name)), "read the graph")

        profile, config = builder.create_optimization_profile(), builder.create_builder_config()
        for name, shape in shapes.items():
            profile.set_shape(name, (1, *shape), (batch, *shape), (batch, *shape))
        require(config.add_optimization_profile(profile) >= 0, "take these shapes")
        monitor = config.progress_monitor = _monitor(api, cancelled)  # noqa: F841 (kept alive)
        return bytes(require(builder.build_serialized_network(network, config), "build an engine"))
