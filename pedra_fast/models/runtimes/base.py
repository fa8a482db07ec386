"""The interface that every inference runtime implements."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from ...kernels.arrays import Array, NDArray

# A network's inputs or outputs on the host. The first axis of each is the batch.
NamedArrays: TypeAlias = dict[str, NDArray]


@dataclass(frozen=True, kw_only=True)
class RuntimeRecord:
    """What ran a network. It is stored with each clip, as `runtime`."""

    name: str
    library: str
    precision: str
    gpu: str | None = None
    fallback: str | None = None  # why a faster runtime was not used

    def to_dict(self) -> dict[str, str | None]:
        return {
            "name": self.name,
            "library": self.library,
            "precision": self.precision,
            "device": "cuda" if self.gpu else "cpu",
            "gpu": self.gpu,
        }


class Runtime(Protocol):
    batch_size: int  # the largest batch to pass to `run`
    record: RuntimeRecord  # describes the last run

    def run(self, inputs: Mapping[str, Array]) -> NamedArrays:
        """Takes batched arrays on the runtime's device. A full GPU raises MemoryError."""


@dataclass(frozen=True, kw_only=True)
class Network:
    """A model in each form that a runtime may need."""

    graph: Path  # ONNX in float32, in a folder whose name identifies the model
    # Loads a module with `outputs`, its output names, and `model`, the part that may run in FP16.
    load_torch: Callable[[], Any]
    # Makes the batch that verifies a new TensorRT engine, from the first real input.
    probes: Callable[[NamedArrays], NamedArrays]
    # Describes how an engine's outputs for one input differ from the reference; None if close.
    disagreement: Callable[[NamedArrays, NamedArrays], str | None]
    # Whether the module keeps float32 weights, and autocasts to its attribute `precision`.
    autocasts: bool = False
    int8_graph: Path | None = None  # ONNX Runtime runs this in place of `graph`


def batch_length(batch: Mapping[str, Array]) -> int:
    return len(next(iter(batch.values())))
