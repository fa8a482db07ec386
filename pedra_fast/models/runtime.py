"""The interface behind which a network runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from ..errors import ModelError, first_line, needs_extra
from ..kernels import get_num_threads
from ..kernels.arrays import Host


class Runtime(Protocol):
    name: str
    batch_size: int  # how many inputs keep it busy

    def run(self, inputs: Mapping[str, Host]) -> dict[str, Host]:
        """Named arrays in and out. The first axis of each is the batch."""


class OnnxRuntime:
    name = "onnxruntime"
    batch_size = 1  # on a CPU, more are no faster

    def __init__(self, graph: Path) -> None:
        with needs_extra("video"):
            import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = get_num_threads()
        options.log_severity_level = 4  # its errors reach the user as ours
        # Between runs the cores are wanted for decoding.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors have no base class of their own
            raise ModelError(
                f"{graph}: cannot be loaded ({first_line(error)}); remove its folder to mend it"
            ) from error
        self._outputs = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Mapping[str, Host]) -> dict[str, Host]:
        try:
            return dict(zip(self._outputs, self._session.run(None, dict(inputs)), strict=True))
        except Exception as error:
            raise ModelError(f"the network failed ({first_line(error)})") from error
