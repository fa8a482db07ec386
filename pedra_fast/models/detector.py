"""Finds the people in a frame."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from math import isqrt
from typing import TYPE_CHECKING, Self

import numpy as np

from ..data.rows import PERSON
from ..errors import ModelError, UsageError
from ..io.video import Picture
from ..kernels.arrays import Host
from .card import DetectorCard
from .detection_network import detection_network
from .feeding import Crop, GpuFeeder, HostFeeder, Size
from .hardware import Hardware
from .runtime import Runtime
from .tiling import tile_grid, too_large_for_tiles, whole_in_own_tile

if TYPE_CHECKING:
    # A bare GPU machine, where this is benchmarked, may have no pydantic.
    from ..settings import DetectorSettings

_PERSON_NAMES = {"person", "people", "pedestrian", "human"}
# The longer side is at most this many times `short_side`.
_WIDEST = 2
# Only sure boxes decide on tiling.
_SURE_SCORE = 0.5
# Tiling, once begun, goes on until the frame is this far clear of the reason, so that the number
# of people does not flicker with it.
_HYSTERESIS = 1.3
# Seconds between searches in tiles of a picture that seems empty.
_PROBE_INTERVAL = 2.0


@dataclass(frozen=True)
class People:
    box: Host  # [N, 4]: left, top, width, height, inside the frame
    score: Host  # [N]
    label: Host  # [N], indices into the classes that were asked for
    tiled: bool


@dataclass(frozen=True)
class _Answer:
    """What the network found in one image."""

    corners: Host  # [queries, 4], in that image's pixels
    scores: Host  # [queries, classes]
    person: Host  # [queries], the score of a person
    busy: float  # the share of queries that found anything
    zoom: float  # the network's pixels for each of the image's, vertically


class Detector:
    """Holds no state of any clip."""

    def __init__(
        self, card: DetectorCard, feeder: HostFeeder, settings: "DetectorSettings"
    ) -> None:
        self.card, self.feeder, self._settings = card, feeder, settings
        self._person = np.array([name.strip().lower() in _PERSON_NAMES for name in card.labels])
        if not self._person.any():
            raise ModelError(
                f"{settings.model}: has no class named person; name one so in id2label in its "
                "config.json, or choose another detector"
            )

    @classmethod
    def load(
        cls, settings: "DetectorSettings", announce: Callable[[str], None], hardware: Hardware
    ) -> Self:
        from .cache import exported_detector, int8_graph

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

    def detect(
        self, pictures: Iterable[Picture], classes: Sequence[str] = (PERSON,)
    ) -> Generator[tuple[Picture, People]]:
        """Streams one clip. Duplicates are left in, for the tracker to suppress."""
        tiled, next_probe, members = False, 0.0, self._members(classes)
        with closing(self.feeder.stage(pictures)) as remaining:
            while batch := list(islice(remaining, self.runtime.batch_size)):
                probes = []
                for picture in batch:
                    probes.append(picture.time >= next_probe)
                    next_probe = picture.time + _PROBE_INTERVAL if probes[-1] else next_probe
                found = self._people_of_batch(batch, probes, tiled, members)
                tiled = found[-1].tiled
                yield from zip(batch, found, strict=True)

    def _people_of_batch(
        self, pictures: list[Picture], probes: list[bool], tiled: bool, members: Host
    ) -> list[People]:
        """Whether a frame is tiled depends on what the last one's tiles showed. So that tiles too
        come in full batches, those that will likely be needed are searched beforehand."""
        height, width = pictures[0].image.shape[:2]
        # Tiles have the frame's shape, and take its input size: a GPU needs an engine for each.
        size = self._input_size(width, height)
        wholes, expected = self._look(list(map(Crop, pictures)), size), tiled
        likely: dict[int, list[int]] = {}
        for frame, (whole, probe) in enumerate(zip(wholes, probes, strict=True)):
            if (per_side := self._tiles_per_side(whole, expected, probe)) > 1:
                likely.setdefault(per_side, []).append(frame)
            expected = per_side > 1 and (expected or bool((whole.person >= _SURE_SCORE).any()))

        searched: dict[tuple[int, int], list[_Answer]] = {}
        for per_side, frames in likely.items():
            parts = self._look_in_tiles([pictures[frame] for frame in frames], per_side, size)
            searched |= {(frame, per_side): own for frame, own in zip(frames, parts, strict=True)}
        found = []
        for frame, (whole, probe) in enumerate(zip(wholes, probes, strict=True)):
            per_side = self._tiles_per_side(whole, tiled, probe)
            if per_side > 1 and (frame, per_side) not in searched:
                [searched[frame, per_side]] = self._look_in_tiles([pictures[frame]], per_side, size)
            answers = [whole, *searched.get((frame, per_side), [])]
            found.append(self._people(width, height, answers, members))
            tiled = found[-1].tiled
        return found

    def _look_in_tiles(
        self, pictures: list[Picture], per_side: int, size: Size
    ) -> list[list[_Answer]]:
        height, width = pictures[0].image.shape[:2]
        tiles = tile_grid(width, height, per_side, self._settings.tile_overlap).tolist()
        crops = [Crop(picture, tile) for picture in pictures for tile in tiles]
        parts = self._look(crops, size)
        return [parts[first : first + len(tiles)] for first in range(0, len(parts), len(tiles))]

    def _members(self, classes: Sequence[str]) -> Host:
        """[classes, the network's own]: which of its labels stand for each class."""
        names = np.array([name.strip().lower() for name in self.card.labels])
        members = np.array([self._person if name == PERSON else names == name for name in classes])
        if not members.any(axis=1).all():
            missing = classes[int(members.any(axis=1).argmin())]
            known = ", ".join(get_close_matches(missing, names.tolist(), cutoff=0.3)) or "person"
            raise UsageError(f"--classes: {self._settings.model} knows no {missing}; try {known}")
        return members

    def _people(self, width: int, height: int, answers: list[_Answer], members: Host) -> People:
        """`answers` are the whole frame's, and then those of its tiles."""
        parts, corners, scores = answers[1:], answers[0].corners, answers[0].scores
        if parts:
            tiles = tile_grid(width, height, isqrt(len(parts)), self._settings.tile_overlap)
            found = np.stack([part.corners for part in parts]) + tiles[:, None, [0, 1, 0, 1]]
            clear, large = whole_in_own_tile(found, tiles), too_large_for_tiles(corners, tiles)
            corners = np.concatenate([corners[large], found[clear]])
            scores = np.concatenate(
                [scores[large], np.stack([part.scores for part in parts])[clear]]
            )
        tiled = bool(parts) and bool((scores[:, self._person] >= _SURE_SCORE).any())
        scores = np.stack([scores[:, own].max(axis=1) for own in members], axis=1)
        score, label = scores.max(axis=1), scores.argmax(axis=1)

        # Rounded, so that a MOT file holds them exactly in a few digits.
        corners = corners.clip(0, (width, height, width, height))
        box = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(2)
        keep = (score >= self._settings.min_score) & (box[:, 2:] >= 1).all(axis=1)
        return People(box[keep], score[keep].round(4), label[keep], tiled)

    def _tiles_per_side(self, whole: _Answer, was_tiled: bool, probe: bool) -> int:
        settings, slack = self._settings, _HYSTERESIS if was_tiled else 1
        sure = whole.corners[whole.person >= _SURE_SCORE]
        if not len(sure):
            return settings.max_tiles if was_tiled or probe else 1
        shortfall = settings.small_height / max(np.median(sure[:, 3] - sure[:, 1]) * whole.zoom, 1)
        crowded = whole.busy * slack >= settings.crowded_share
        if crowded or shortfall * slack > 1:
            return min(max(int(np.ceil(shortfall)), 2), settings.max_tiles)
        return 1

    def _input_size(self, width: int, height: int) -> Size:
        fixed, side = self.card.fixed_size, self._settings.short_side
        if fixed and self.card.stretch:
            return fixed
        if fixed:
            zoom = min(fixed[0] / width, fixed[1] / height)
        else:
            zoom = min(side / min(width, height), _WIDEST * side / max(width, height))
        return max(round(width * zoom), 1), max(round(height * zoom), 1)

    def _look(self, crops: Sequence[Crop], size: Size) -> list[_Answer]:
        """Runs the network on crops of one shape."""
        width, height = crops[0].size
        canvas = self.card.fixed_size or size
        answer = self.feeder.run(crops, size, canvas)

        scores, boxes = answer["scores"].astype(float), answer["boxes"].astype(float)
        if not (np.isfinite(scores).all() and np.isfinite(boxes).all()):
            half = self.runtime.record.precision == "float16"
            mend = (
                'set detector.gpu_precision to "float32"' if half else "its weights may be damaged"
            )
            raise ModelError(f"the detector gave NaN; {mend}")
        to_pixels = np.divide(canvas, size) * (width, height)
        centre, reach = boxes[..., :2] * to_pixels, boxes[..., 2:] * to_pixels / 2
        corners = np.concatenate([centre - reach, centre + reach], axis=-1)
        person = scores[..., self._person].max(axis=-1)
        busy = (scores.max(axis=-1) >= _SURE_SCORE).mean(axis=-1)
        return [
            _Answer(corners[i], scores[i], person[i], busy[i], size[1] / height)
            for i in range(len(crops))
        ]
