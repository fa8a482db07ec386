"""Runs a detection network on crops of frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TYPE_CHECKING, Self

import numpy as np

from ...data.rows import PERSON
from ...errors import ModelError, UsageError
from ...kernels.arrays import NDArray
from ..feeding import Crop, GpuFeeder, HostFeeder, Size
from ..hardware import Hardware
from ..runtime import Runtime
from .card import DetectorCard
from .network import detection_network

if TYPE_CHECKING:
    # A bare GPU machine, where this is benchmarked, may have no pydantic.
    from ...settings import DetectorSettings

_PERSON_NAMES = ("person", "people", "pedestrian", "human")


@dataclass(frozen=True)
class Boxes:
    """What was found in one image."""

    box: NDArray  # [N, 4]: left, top, width, height, in the frame's pixels
    score: NDArray  # [N]
    label: NDArray  # [N], indices into the classes that were asked for

    def __len__(self) -> int:
        return len(self.score)

    def where(self, keep: NDArray) -> "Boxes":
        return Boxes(self.box[keep], self.score[keep], self.label[keep])

    @staticmethod
    def joined(parts: Sequence["Boxes"]) -> "Boxes":
        columns = zip(*((part.box, part.score, part.label) for part in parts), strict=True)
        return Boxes(*map(np.concatenate, columns))


NO_BOXES = Boxes(np.zeros((0, 4)), np.zeros(0), np.zeros(0, np.int64))


class Detector:
    """Holds no state of any clip."""

    def __init__(
        self, card: DetectorCard, feeder: HostFeeder, settings: "DetectorSettings"
    ) -> None:
        self.card, self.feeder, self.settings = card, feeder, settings
        self._names = np.array([name.strip().lower() for name in card.labels])
        self._person = np.isin(self._names, _PERSON_NAMES)
        if not self._person.any():
            raise ModelError(
                f"{settings.model}: has no class named person; name one so in id2label in its "
                "config.json, or choose another detector"
            )

    @classmethod
    def load(
        cls, settings: "DetectorSettings", announce: Callable[[str], None], hardware: Hardware
    ) -> Self:
        from ..cache import exported_detector, int8_graph

        checkpoint, export, card = exported_detector(settings.model, announce)
        quantised = hardware.uses_onnxruntime and settings.cpu_precision == "int8"
        int8 = int8_graph(checkpoint, export, announce) if quantised else None
        network, gpu = detection_network(checkpoint.folder, export, int8), hardware.gpu
        runtime = hardware.start(network, settings.gpu_precision, settings.gpu_batch, announce)
        return cls(
            card, GpuFeeder(runtime, gpu, announce) if gpu else HostFeeder(runtime), settings
        )

    @property
    def runtime(self) -> Runtime:
        return self.feeder.runtime

    @property
    def fixed_size(self) -> Size | None:
        """The one input size that the network takes, if it takes no other."""
        return self.card.fixed_size

    def knows(self, name: str) -> bool:
        return name in self._names

    def detect(self, crops: Sequence[Crop], size: Size, classes: Sequence[str]) -> list[Boxes]:
        """Each crop is resized to `size`, unless the network fixes its own. Duplicates are left
        in."""
        if not crops:
            return []
        members, canvas = self._members(classes), self.fixed_size or size
        size = canvas if self.card.stretch else size
        answer = self.feeder.run(crops, size, canvas)
        scores, boxes = answer["scores"].astype(float), answer["boxes"].astype(float)
        if not (np.isfinite(scores).all() and np.isfinite(boxes).all()):
            half = self.runtime.record.precision == "float16"
            fix = (
                'set detector.gpu_precision to "float32"' if half else "its weights may be damaged"
            )
            raise ModelError(f"the detector gave NaN; {fix}")
        scores = np.stack([scores[..., labels].max(axis=-1) for labels in members], axis=-1)
        shares = boxes * np.tile(np.divide(canvas, size), 2)
        return [*map(self._in_frame, crops, shares, scores)]

    def _in_frame(self, crop: Crop, shares: NDArray, scores: NDArray) -> Boxes:
        """`shares` are centres and sizes, as shares of the crop."""
        centre, half = shares[:, :2], shares[:, 2:] / 2
        near, far = ((centre + side * half).clip(0, 1) * crop.size for side in (-1, 1))
        box = np.hstack([near + crop.window[:2], far - near])
        found = Boxes(box, scores.max(axis=1), scores.argmax(axis=1))
        return found.where((found.score >= self.settings.min_score) & (box[:, 2:] >= 1).all(axis=1))

    def _members(self, classes: Sequence[str]) -> NDArray:
        """[classes, the network's labels]: which labels stand for each class."""
        names = self._names
        members = np.array([self._person if name == PERSON else names == name for name in classes])
        if not members.any(axis=1).all():
            missing = classes[int(members.any(axis=1).argmin())]
            known = ", ".join(get_close_matches(missing, names.tolist(), cutoff=0.3)) or "person"
            raise UsageError(f"--classes: {self.settings.model} knows no {missing}; try {known}")
        return members
