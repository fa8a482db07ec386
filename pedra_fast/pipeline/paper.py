"""`--protocol paper`: the methods of the PEDRA paper, and what is still not as it is there."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..data import Notice
from ..errors import UsageError
from ..settings import Settings
from .clip import ClipSpec

PROTOCOLS = ("paper",)

_NO_LIMIT = 1e6
_PAPER: dict[str, dict[str, float]] = {
    # FairMOT writes only what it detects, and forgets a person after a second.
    "tracker": {"fill_gaps": False, "max_link_gap": 1, "min_height_share": 0},
    # Every box is placed, and no clip is refused for its geometry.
    "geometry": {
        "person_height": 1.7,
        "edge_margin": 0,
        "max_height_change": _NO_LIMIT,
        "min_height_share": 0,
        "max_ground_step": _NO_LIMIT,
        "min_placed_share": 0,
        "max_scale_factor": _NO_LIMIT,
    },
    "depth": {"shortest_mean_height": 1.4, "tallest_mean_height": 2},
    "metrics": {"collision_radius": 0.1, "stationary_radius": 0.2, "central_share": 0.8},
}
_NETWORKS = {"model": "Depth Pro", "reconstruction_model": "VGGT"}


def contradiction(cause: str, fix: str) -> UsageError:
    return UsageError(f"--protocol paper {cause}; {fix}, or leave out --protocol")


def with_paper_settings(settings: Settings) -> Settings:
    """`settings` must be as the user made them, since only those know which keys were given."""
    chosen = settings
    for name, values in _PAPER.items():
        section = getattr(settings, name)
        for key in sorted(section.model_fields_set & values.keys()):
            if (given := getattr(section, key)) != values[key]:
                cause = f"sets {name}.{key} to {values[key]}, and the settings have {given}"
                raise contradiction(cause, "remove that setting")
        chosen = chosen._with(name, **values)
    return chosen


def require_paper_methods(settings: Settings) -> None:
    if settings.geometry.method == "people":
        raise contradiction("takes metres from a homography or from depth", "leave out --geometry")
    if settings.geometry.fov is not None:
        raise contradiction("has no use for a field of view", "leave out --fov and geometry.fov")
    for key, network in _NETWORKS.items():
        name = getattr(settings.depth, key)
        # A folder may hold a copy of it.
        if name != getattr(Settings().depth, key) and not Path(name).is_dir():
            raise contradiction(f"runs {network}, not {name}", "leave out that model")


def _of_boxes(boxes: Sequence[ClipSpec], settings: Settings) -> Iterator[Notice]:
    if any(clip.needs_detector for clip in boxes):
        yield Notice(
            "tracker",
            f"people are found by {settings.detector.model} and followed by this package's "
            "tracker, which also repairs boxes; give FairMOT's tracks as --tracks",
        )
    if not all(clip.needs_detector for clip in boxes):
        yield Notice(
            "given_tracks",
            "boxes from files are the paper's only if FairMOT tracked them, which no file shows",
        )
    if any(clip.is_footage for clip in boxes):
        yield Notice(
            "frames",
            f"up to {settings.video.analysis_rate:g} frames a second are analysed, and tracks are "
            "split at cuts",
        )
    yield Notice("feet", "a box that reaches the bottom of the image gets no position")


def _of_geometry(boxes: Sequence[ClipSpec], settings: Settings) -> Iterator[Notice]:
    if any(clip.camera and clip.is_footage for clip in boxes):
        yield Notice("homography", "the homography follows a camera that moves")
    if any(clip.start_frame for clip in boxes):
        yield Notice("registration", "clips are registered to their start frames")
    by_depth = [c for c in boxes if not c.camera and (c.is_footage or c.reconstruction)]
    if not by_depth:
        return
    yield Notice(
        "depth",
        "there is one scale for each reconstructed world, not for each frame, and feet take the "
        "ground's depth and are smoothed in range",
    )
    names = [getattr(settings.depth, key) for key in _NETWORKS]
    folders = [name for name in names if Path(name).is_dir()]
    if source := "--reconstruction" if by_depth[0].reconstruction else " and ".join(folders):
        message = f"depth comes from {source}, and is the paper's only if it is of VGGT and "
        yield Notice("networks", message + "Depth Pro")


def differences(clips: Sequence[ClipSpec], settings: Settings) -> Iterator[Notice]:
    """`clips` are those that may have boxes."""
    if clips:
        yield from _of_boxes(clips, settings)
        yield from _of_geometry(clips, settings)
    metrics = settings.metrics
    yield Notice(
        "smoothing",
        f"paths are smoothed by a spline of {metrics.tau:g} s, split at gaps over "
        f"{metrics.max_gap:g} s and dropped under {metrics.min_duration:g} s; these, and the "
        "limits within flow and nearest_neighbor, are this package's choices",
    )
    yield Notice(
        "suite",
        "the prompts of `pedra prompts` are model-written, and neither they nor the frames of "
        "`pedra start-frames` are the paper's",
    )
