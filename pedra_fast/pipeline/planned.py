"""Reads clips with the files and networks that a call's options add to them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from ..data import Trajectories
from ..errors import InputError, UnmeasurableError, naming_file
from ..geometry import Placement
from ..geometry.registration import Registration
from ..io.footage import damaged
from ..io.reconstruction import read_reconstruction
from ..io.tensors import Reel
from ..io.video import Frame, Video
from .clip import ClipSpec, paired
from .config import ScoreConfig
from .depth import with_depth
from .depth_networks import Networks
from .progress import Progress
from .reader import Reader, require_duration
from .reading import Reading, Stages
from .registration import register_clip


class PlannedReader(Reader):
    def __init__(self, plan: ScoreConfig, progress: Progress, *, to_draw: bool = False) -> None:
        """`to_draw` accepts saved tracks that could not be scored."""
        hardware = plan.choice.open(stay=plan.stay)
        super().__init__(plan.settings, plan.options, hardware, progress, plan.classes)
        self._names_depth_model = plan.names_depth_model
        self._networks = Networks(plan.settings.depth, self.hardware, progress)
        self._by_depth, self._to_draw = plan.places_by_depth, to_draw

    def read_subject(self, subject: ClipSpec, stages: Stages) -> Reading:
        if stages.reading is None:
            video, pictures = self._open(subject)
            registration = self._registration(subject, stages, video)
            stages.reading = self._read_opened(subject, video, pictures)
        else:
            if stages.reading.span:
                require_duration(*stages.reading.span, self._settings)
            video = self.open_video(subject.path, subject.fps) if self._by_depth(subject) else None
            registration = self._registration(subject, stages, video)
        reading = stages.reading
        if isinstance(reading.rows, Trajectories):
            return reading
        if subject.start_frame and not subject.is_footage:
            raise InputError(
                "only a video can be registered to a start frame; give that, with this as --tracks",
                code="missing_video",
            )
        if registration:
            reading = replace(reading, registration=registration)
        if not self._by_depth(subject):
            return reading
        work = reading, video, paired(subject.reconstruction), self._networks
        return with_depth(*work, self._settings, names_depth_model=self._names_depth_model)

    def _registration(
        self, subject: ClipSpec, stages: Stages, video: Video | Reel | None
    ) -> Registration | UnmeasurableError | None:
        if not (subject.start_frame and subject.is_footage):
            return None
        if isinstance(stages.placement, Placement):
            return Registration.among(stages.placement.details)
        if not isinstance(video, Video):
            video = self.open_video(subject.path, subject.fps)
        return register_clip(video, subject.start_frame)

    def _read_opened(
        self, subject: ClipSpec, video: Video | Reel | None, pictures: Iterable[Frame]
    ) -> Reading:
        saved = paired(subject.tracks)
        if video is not None and self._by_depth(subject):
            self._check_depth(paired(subject.reconstruction))
        if not saved:
            return super()._read_opened(subject, video, pictures)
        assert isinstance(video, Video)
        return self._beside(saved, video, iter(pictures))

    def _check_depth(self, file: Path | None) -> None:
        """So that a bad file or model fails before the detector's long run."""
        if file:
            with naming_file(file):
                read_reconstruction(file)
        if file is None or self._names_depth_model:
            self._networks.check(reconstructs=file is None)

    def _beside(self, saved: Path, video: Video, pictures: Iterator[Frame]) -> Reading:
        """The boxes come from a file, and the video still shows how its camera moves."""
        from ..io.paired_tracks import read_paired
        from .detect import cues_beside

        if not self._to_draw:
            require_duration(video.duration, len(video), self._settings)
        first = next(pictures)
        with naming_file(saved):
            size = first.image.shape[1], first.image.shape[0]
            rows, notices = read_paired(saved, video, size, self._options, to_draw=self._to_draw)
        numbers = rows.frames.number
        are_coming = np.isin(numbers, video.numbers).all()
        pictures = chain([first], pictures) if are_coming else iter(video.at(numbers))
        cues = cues_beside(_one_for_each(numbers.tolist(), pictures), rows, self._progress)
        span = video.duration, len(video)
        return Reading(rows, [*video.notices, *notices], cues=cues, span=span)


def _one_for_each(numbers: list[int], pictures: Iterator[Frame]) -> Iterator[Frame]:
    for number in numbers:
        picture = next((picture for picture in pictures if picture.number >= number), None)
        if picture is None or picture.number != number:
            raise damaged(f"frame {number} does not come out")
        yield picture
