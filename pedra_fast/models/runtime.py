"""The interface behind which a network runs, and ONNX Runtime on the CPU."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from ..errors import ModelError, first_line, needs_extra
from ..kernels import get_num_threads
from ..kernels.arrays import Array, NDArray

Answer: TypeAlias = dict[str, NDArray]


@dataclass(frozen=True, kw_only=True)
class Network:
    """A model in each form that a runtime may want."""

    graph: Path  # in float32, in a folder whose name identifies the model
    # A module with `outputs`, the names of its results, and `model`, the part that may be halved.
    load_torch: Callable[[], Any]
    # The batch that an engine is tried on, given the first input that the user has for it.
    probes: Callable[[Answer], Answer]
    # Says how the answer to one input differs from the source model's, or None if it is close.
    disagreement: Callable[[Answer, Answer], str | None]
    # Whether the module keeps its weights in float32, and follows its attribute `precision`.
    autocasts: bool = False
    int8_graph: Path | None = None  # for ONNX Runtime to run in place of `graph`


@dataclass(frozen=True, kw_only=True)
class RuntimeRecord:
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
    batch_size: int  # how many inputs keep it busy
    record: RuntimeRecord  # of what gave the last answer

    def run(self, inputs: Mapping[str, Array]) -> Answer:
        """Named arrays on the runtime's device in, and on the host out. The first axis of each is
        the batch. A full GPU raises MemoryError."""


class OnnxRuntime:
    batch_size = 1  # on a CPU, more are no faster

    def __init__(self, graph: Path, precision: str = "float32") -> None:
        with needs_extra("video"):
            import onnxruntime

        library = f"onnxruntime {onnxruntime.__version__}"
        self.record = RuntimeRecord(name="onnxruntime", library=library, precision=precision)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = get_num_threads()
        options.log_severity_level = 4  # its errors reach the user as ours
        # Between runs the cores are wanted for decoding.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            # On a CPU, the fused SkipLayerNormalization is slower than its parts.
            self._session = onnxruntime.InferenceSession(
                graph,
                options,
                ["CPUExecutionProvider"],
                disabled_optimizers=["SkipLayerNormFusion"],
            )
        except Exception as error:  # its errors have no base class of their own
            raise ModelError(
                f"{graph}: cannot be loaded ({first_line(error)}); remove its folder to mend it"
            ) from error
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Mapping[str, NDArray]) -> Answer:
        try:
            return dict(zip(self._outputs, self._session.run(None, dict(inputs)), strict=True))
        except Exception as error:
            raise ModelError(f"the network failed ({first_line(error)})") from error
