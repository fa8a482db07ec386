"""A user's callable as the detector. It needs neither torch nor ONNX Runtime."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...data.rows import PERSON
from ...errors import ModelError, first_line
from ...kernels.arrays import NDArray, is_tensor, on_gpu
from ..preprocess import Batcher, Crop, Size
from ..runtimes.base import CALLABLE, NamedArrays, RuntimeRecord
from .detector import Boxes, Detector, DetectorFunction, match_classes

if TYPE_CHECKING:
    from ...settings import DetectorSettings

_CONTRACT = "return a list with one (xyxy[N, 4], score[N]) for each image"
# Normalised boxes overshoot 1 a little, and a person in pixels does not end this near to (0, 0).
_MAX_NORMALISED = 1.5
_MIN_IMAGE_SIDE = 8


def _to_numpy(value: Any) -> NDArray:
    if is_tensor(value):
        value = value.detach().cpu().double()  # NumPy has no bfloat16
    elif isinstance(value, list | tuple) and value and is_tensor(value[0]):
        value = [*map(_to_numpy, value)]
    elif on_gpu(value) and hasattr(value, "get"):
        value = value.get()
    return np.asarray(value, float)


def _describe(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of {len(value)}"
    shape = getattr(value, "shape", None)
    return type(value).__name__ if shape is None else f"an array {list(shape)}"


class FunctionRuntime:
    """Calls the function and validates its results. The outputs are flat, with one row for each
    box: `image`, its index in the batch, and `xyxy`, `score` and `name`."""

    def __init__(self, function: DetectorFunction, batch_size: int, min_score: float) -> None:
        self._function, self.batch_size, self._min_score = function, batch_size, min_score
        self._name = getattr(function, "__qualname__", None) or type(function).__qualname__
        self.record = RuntimeRecord(name=CALLABLE, library=self._name, precision="unknown")

    def _error(self, cause: str, fix: str = _CONTRACT) -> ModelError:
        return ModelError(f"the detector {self._name} {cause}; {fix}")

    def run(self, inputs: Mapping[str, NDArray]) -> NamedArrays:
        images = inputs["images"]
        results = [
            self._validated(result, images.shape[1:3])
            for first in range(0, len(images), self.batch_size)
            for result in self._call(images[first : first + self.batch_size])
        ]
        xyxy, score, name = map(np.concatenate, zip(*results, strict=True))
        image = np.repeat(np.arange(len(images)), [len(result[0]) for result in results])
        return {"image": image, "xyxy": xyxy, "score": score, "name": name}

    def _call(self, images: NDArray) -> Sequence[Any]:
        try:
            results: object = self._function(images)
        except Exception as error:
            cause = f"raised {type(error).__name__} ({first_line(error)})"
            raise self._error(cause, f"its input was RGB uint8 {list(images.shape)}") from error
        if not isinstance(results, list | tuple) or len(results) != len(images):
            raise self._error(f"returned {_describe(results)} for a batch of {len(images)}")
        return results

    def _validated(self, result: Any, shape: tuple[int, ...]) -> tuple[NDArray, NDArray, NDArray]:
        """One image's boxes, scores and class names. `shape` is the image's height and width."""
        if not isinstance(result, list | tuple) or len(result) not in (0, 2, 3):
            raise self._error(f"returned {_describe(result)} for an image")
        try:
            xyxy, score = map(_to_numpy, result[:2] or ([], []))
        except (TypeError, ValueError, RuntimeError) as error:
            cause = f"returned boxes or scores that are not numeric arrays ({first_line(error)})"
            raise self._error(cause) from error
        if not xyxy.size and not score.size:
            return np.zeros((0, 4)), np.zeros(0), np.zeros(0, str)
        if score.ndim != 1 or xyxy.shape != (len(score), 4):
            raise self._error(f"returned boxes {list(xyxy.shape)} and scores {list(score.shape)}")
        if not (np.isfinite(xyxy).all() and np.isfinite(score).all()):
            raise self._error("returned NaN or infinity", "leave those boxes out")
        if score.min() < 0 or score.max() > 1:
            cause = f"returned scores from {score.min():.3g} to {score.max():.3g}"
            raise self._error(cause, "return confidences from 0 to 1")
        # Padding and rejected queries may hold any coordinates.
        self._check_coordinates(xyxy[(score >= self._min_score) & (score > 0)], shape)
        names = result[2] if len(result) == 3 else [PERSON] * len(score)
        return xyxy, score, self._class_names(names, len(score))

    def _check_coordinates(self, xyxy: NDArray, shape: tuple[int, ...]) -> None:
        fix = f"return x1, y1, x2, y2 in the pixels of its input, here {shape[1]}x{shape[0]}"
        is_tiny = 0 < np.abs(xyxy).max(initial=0) <= _MAX_NORMALISED
        if is_tiny and min(shape) >= _MIN_IMAGE_SIDE:
            raise self._error("returned normalised boxes", fix)
        if len(inverted := xyxy[(xyxy[:, 2:] < xyxy[:, :2] - 1).any(axis=1)]):
            raise self._error(f"returned {inverted[0].round(1).tolist()}, which is not xyxy", fix)

    def _class_names(self, names: Any, count: int) -> NDArray:
        is_sequence = isinstance(names, list | tuple) or getattr(names, "ndim", 0) == 1
        if not (is_sequence and len(names) == count and all(isinstance(n, str) for n in names)):
            cause = f"returned {_describe(names)} as the classes of {count} boxes"
            raise self._error(cause, 'name each class by a string, such as "person"')
        return np.array(names, str)


class FunctionDetector(Detector):
    """The function gets NumPy arrays on the host, whatever the device of the run."""

    def __init__(self, function: DetectorFunction, settings: "DetectorSettings") -> None:
        runtime = FunctionRuntime(function, settings.gpu_batch, settings.min_score)
        super().__init__(Batcher(runtime), settings)

    def has_class(self, name: str) -> bool:
        """A function declares no classes. One that it never names has no boxes."""
        return True

    def detect(self, crops: Sequence[Crop], size: Size, classes: Sequence[str]) -> list[Boxes]:
        if not crops:
            return []
        outputs = self.batcher.run(crops, size, size)
        matches = match_classes(classes, outputs["name"].tolist())
        xyxy, label = outputs["xyxy"] / np.tile(size, 2), matches.argmax(axis=0)
        rows = (matches.any(axis=0) & (outputs["image"] == index) for index in range(len(crops)))
        return [
            self._to_frame(crop, xyxy[keep], outputs["score"][keep], label[keep])
            for crop, keep in zip(crops, rows, strict=True)
        ]
