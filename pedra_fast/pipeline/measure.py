"""One clip on its way to a score."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data import Camera, Notice, RowFlag, Scene, Tracks, Trajectories
from ..errors import InputError, PedraError, UnmeasurableError, input_errors
from ..geometry import Placement
from ..geometry.registration import Registration
from ..kernels.arrays import NDArray
from ..metrics import Totals, lasting_tracks, measure_tracks
from ..metrics.events import Events
from ..metrics.heights import count_by_height, failures
from ..metrics.table import Total
from ..models.runtime import RuntimeRecord
from ..settings import MetricSettings, Settings
from ..timing import timed
from ..tracking.occlusion import SUPPOSED
from .plausibility import require_sense, unusual_speed
from .project import events_of
from .project import placed as _placed
from .reader import require_duration
from .reading import Reading, Stages
from .results import ClipScore


@dataclass(kw_only=True)
class ClipRecord:
    """Gathers what each stage gives. The metrics in metres come last, for many clips at once."""

    id: str
    source: str | None
    labels: Mapping[str, str] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    geometry: dict[str, Any] = field(
        default_factory=lambda: {"method": None, "scale_interval": None}
    )
    seconds: float | None = None
    totals: Totals = field(default_factory=dict)
    trajectories: Trajectories | None = None
    camera: Camera | None = None
    events: Events | None = None
    by_height: NDArray | None = None
    runtime: RuntimeRecord | None = None
    error: PedraError | None = None
    is_video: bool = False  # or tracks that were saved from one

    @contextmanager
    def keeping_errors(self) -> Iterator[None]:
        try:
            with input_errors():
                yield
        except (InputError, UnmeasurableError) as error:
            # A copy, since the traceback would keep the clip's data alive.
            self.error = type(error)(str(error), code=error.code)

    def prepare(
        self,
        reading: Reading,
        camera: Camera | None,
        settings: Settings,
        stages: Stages | None = None,
    ) -> None:
        rows, stages = reading.rows, stages or Stages()
        self.notices, self.runtime = reading.warnings(settings), reading.runtime
        self.seconds, self.is_video = rows.frames.duration, reading.cues.scene is not None
        if len(rows):
            require_duration(rows.frames.duration, len(rows.frames), settings)
        if isinstance(rows, Trajectories):
            self.geometry["method"] = "given"
            self.trajectories = rows._people()
            stages.placement = Placement(self.trajectories, None, {})
            return
        with timed("tracking"):
            known = stages.known_tracks(rows)
            stages.tracks = reading.people(settings) if known is None else known
        with timed("metrics"):
            tracks = self._measure_boxes(stages.tracks, reading, settings)
        self.geometry["method"] = (
            "depth" if reading.place_by_depth else "homography" if camera else "people"
        )
        if stages.placement is None:
            with timed("geometry"):
                stages.placement = _placed(tracks, reading, camera, settings)
        if isinstance(stages.placement, UnmeasurableError):
            self.error = stages.placement
        else:
            self._add_placement(stages.placement, tracks)

    def _measure_boxes(self, tracks: Tracks, reading: Reading, settings: Settings) -> Tracks:
        """Gives the rows that are to be placed."""
        if scene := reading.cues.scene:
            self._note_cuts(tracks, scene)
        if isinstance(registration := reading.registration, Registration):
            self.geometry |= registration.details
            tracks = registration.inside(tracks)
        totals = measure_tracks(tracks, settings.metrics)
        if not totals["population"].sum:
            self.totals["dropped_tracks"] = totals["dropped_tracks"]
            if isinstance(registration, UnmeasurableError):
                raise registration
            raise _nobody(settings.metrics)
        self.totals = totals
        tracks = lasting_tracks(tracks, settings.metrics)
        if tracks.size is not None:
            self.events = events_of(tracks, reading, settings.metrics)
            self.totals |= {k: Total.of(100.0 * v) for k, v in failures(self.events).items()}
            self.by_height = count_by_height(tracks, self.events)
        # Where someone is only supposed to be, behind another, is not measured.
        tracks = tracks._where(tracks.flags & SUPPOSED != SUPPOSED)
        filled = int(np.count_nonzero(tracks.flags & RowFlag.FILLED))
        self.geometry |= {"rows_tracked": len(tracks), "rows_filled": filled}
        return tracks

    def _add_placement(self, placement: Placement, tracks: Tracks) -> None:
        if tracks.size is None:
            message = "disappearance, appearance and merge need the image's size; pass --size WxH"
            self.notices.append(Notice("missing_size", message))
        if placement.confidence is not None:
            self.totals["geometry_confidence"] = Total.of(placement.confidence)
        self.trajectories, self.camera = placement.trajectories, placement.camera
        self.geometry |= placement.details
        self.notices += placement.notices

    def _note_cuts(self, tracks: Tracks, scene: Scene) -> None:
        times = (tracks.frames.time[scene.cuts] - tracks.frames.time[0]).round(6).tolist()
        self.geometry["cuts"] = times
        if times:
            more = f" and {len(times) - 1} later" if len(times) > 1 else ""
            message = f"there is a cut at {times[0]:.1f} s{more}; each shot is measured by itself"
            self.notices.append(Notice("cuts", message))

    def add_motion(self, totals: Totals, settings: MetricSettings) -> None:
        people, self.trajectories, self.camera = self.trajectories, None, None
        if people is not None and totals["velocity"].size:
            self._add_plausible(people, totals, settings)
        elif self.totals:
            self.error = UnmeasurableError(
                f"nobody can be placed on the ground for {settings.min_duration:g} s; "
                "use a higher camera with whole bodies in view",
                code="no_usable_geometry",
            )
        else:
            self.totals = {"dropped_tracks": totals["dropped_tracks"]}
            self.error = _nobody(settings)

    def _add_plausible(
        self, people: Trajectories, totals: Totals, settings: MetricSettings
    ) -> None:
        with self.keeping_errors():
            method = self.geometry["method"]
            require_sense(people, totals, method, settings, is_video=self.is_video)
            self.totals = totals | self.totals
            if any(notice.code == "shared_points" for notice in self.notices):
                self.totals |= dict.fromkeys(("collision", "nearest_neighbor"), Total())
            self.notices += [] if self.is_video else unusual_speed(totals, method, settings)

    def result(self) -> ClipScore:
        unmeasurable = isinstance(self.error, UnmeasurableError)
        failed = self.error is not None and not unmeasurable
        return ClipScore(
            id=self.id,
            source=self.source,
            labels=dict(self.labels),
            status="failed" if failed else "unmeasurable" if unmeasurable else "ok",
            geometry=self.geometry,
            runtime=self.runtime.to_dict() if self.runtime else None,
            warnings=tuple(self.notices),
            reason=f"{self.source or self.id}: {self.error}" if self.error else None,
            reason_code=self.error.code if self.error else None,
            seconds=None if failed else self.seconds,
            _totals={} if failed else self.totals,
            _events=None if failed else self.events,
            _by_height=None if failed else self.by_height,
        )


def _nobody(settings: MetricSettings) -> UnmeasurableError:
    return UnmeasurableError(
        f"nobody is tracked for {settings.min_duration:g} s or more; "
        "check that it shows people, and its frame rate",
        code="no_people",
    )
