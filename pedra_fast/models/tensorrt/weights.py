"""The weights of a graph that is being rewritten.

A graph holds 2 GB at most. So those that an export keeps in a file beside it go, one at a time, to
a file beside the new graph.
"""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from ...errors import ModelError
from ...kernels.arrays import NDArray

_FILE = "rewritten.data"


class Weights:
    def __init__(self, old_folder: Path, new_folder: Path) -> None:
        self._old_folder, self._new_file = old_folder, new_folder / _FILE

    def halved(self, weight: Any, name: str) -> Any:
        is_apart, largest = uses_external_data(weight), np.finfo(np.float16).max
        values = self._read(weight) if is_apart else numpy_helper.to_array(weight)
        half = np.asarray(values.clip(-largest, largest), np.float16)
        return self._written(half, name) if is_apart else numpy_helper.from_array(half, name)

    def carry_over(self, graph: Any) -> None:
        """Those that were not halved."""
        for weight in graph.initializer:
            if uses_external_data(weight) and ExternalDataInfo(weight).location != _FILE:
                weight.CopyFrom(self._written(self._read(weight), weight.name))

    def _read(self, weight: Any) -> NDArray:
        place, dtype = ExternalDataInfo(weight), helper.tensor_dtype_to_np_dtype(weight.data_type)
        path, shape = self._old_folder / place.location, tuple(weight.dims)
        try:
            return np.fromfile(path, dtype, np.prod(shape), offset=place.offset or 0).reshape(shape)
        except (OSError, ValueError):
            raise ModelError(f"{path}: is damaged; remove its folder to mend it") from None

    def _written(self, values: NDArray, name: str) -> Any:
        with self._new_file.open("ab") as file:
            place = {"location": _FILE, "offset": file.tell(), "length": values.nbytes}
            file.write(values.data)
        return TensorProto(
            name=name,
            dims=values.shape,
            data_type=helper.np_dtype_to_tensor_dtype(values.dtype),
            data_location=TensorProto.EXTERNAL,
            external_data=[{"key": key, "value": str(value)} for key, value in place.items()],
        )
