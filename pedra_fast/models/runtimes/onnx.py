"""ONNX Runtime on the CPU."""

from collections.abc import Mapping
from pathlib import Path

from ...errors import ModelError, first_line, needs_extra
from ...kernels import get_num_threads
from ...kernels.arrays import NDArray
from .base import NamedArrays, RuntimeRecord


class OnnxRuntime:
    batch_size = 1  # larger batches are no faster on a CPU

    def __init__(self, graph: Path, precision: str = "float32") -> None:
        with needs_extra("onnx"):
            import onnxruntime

        library = f"onnxruntime {onnxruntime.__version__}"
        self.record = RuntimeRecord(name="onnxruntime", library=library, precision=precision)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = get_num_threads()
        options.log_severity_level = 4  # its errors reach the user as ModelError
        # Between runs, video decoding needs the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            # On a CPU, the fused SkipLayerNormalization is slower than its parts.
            self._session = onnxruntime.InferenceSession(
                graph,
                options,
                ["CPUExecutionProvider"],
                disabled_optimizers=["SkipLayerNormFusion"],
            )
        except Exception as error:  # its errors share no base class
            raise ModelError(
                f"{graph}: cannot be loaded ({first_line(error)}); "
                "remove its folder to export it again"
            ) from error
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Mapping[str, NDArray]) -> NamedArrays:
        try:
            return dict(zip(self._outputs, self._session.run(None, dict(inputs)), strict=True))
        except Exception as error:
            raise ModelError(f"the network failed ({first_line(error)})") from error
