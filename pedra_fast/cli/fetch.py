"""`pedra fetch`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ..errors import UsageError
from .options import DepthModel, Detector, Json, ReconstructionModel, SettingsFile, parse_size
from .printing import print_json, print_lines

if TYPE_CHECKING:
    from ..models.fetch import FetchedFolder, FetchedModel, FetchRequest

_MAX_SIDE = 16384


def _frame_sizes(sizes: list[str]) -> list[tuple[int, int]]:
    frame_sizes = [size for text in sizes if (size := parse_size("--size", text))]
    for width, height in frame_sizes:
        if not (0 < width <= _MAX_SIDE and 0 < height <= _MAX_SIDE):
            raise UsageError(f"--size: expected sides of 1 to {_MAX_SIDE}, got {width}x{height}")
    return frame_sizes


def _document(cache: Path, models: list["FetchedModel"]) -> dict[str, Any]:
    def describe(fetched: "FetchedFolder") -> dict[str, Any]:
        return {
            "path": str(fetched.folder.relative_to(cache)),
            "bytes": sum(file.stat().st_size for file in fetched.folder.iterdir()),
            "action": fetched.action,
        }

    entries = [
        {
            "role": model.request.role,
            "name": str(model.request.path or model.request.name),
            "revision": model.revision,
            "weights": model.weights and describe(model.weights),
            "exports": list(map(describe, model.exports)),
        }
        for model in models
    ]
    return {"schema": 1, "cache": str(cache), "models": entries}


def _lines(document: dict[str, Any], requests: list["FetchRequest"]) -> Iterator[str]:
    def row(kind: str, part: dict[str, Any]) -> str:
        return f"  {kind:<8} {part['action']:<10} {part['bytes'] / 1e6:>6,.0f} MB  {part['path']}"

    for model, request in zip(document["models"], requests, strict=True):
        yield "{name} at {revision}".format(**model)
        if model["weights"]:
            yield row("weights", model["weights"])
        elif request.path:
            yield "  weights  stay where they are, and the node needs them too"
        else:
            yield "  weights  left out"
        yield from (row("export", export) for export in model["exports"])
    yield "On the node, name this folder or a copy of it:"
    yield f"  export PEDRA_CACHE={shlex.quote(document['cache'])}"


def fetch(
    out: Annotated[
        Path | None,
        Option(metavar="FOLDER", readable=False, help="The cache to fill. [default: PEDRA_CACHE]"),
    ] = None,
    detector: Detector = None,
    geometry: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="depth adds both depth models. VGGT's default weights are for non-commercial "
            "use only.",
        ),
    ] = None,
    depth_model: DepthModel = None,
    reconstruction_model: ReconstructionModel = None,
    runtime: Annotated[
        str,
        Option(metavar="NAME", help="As the node will be given. It decides on the depth exports."),
    ] = "auto",
    size: Annotated[
        list[str] | None,
        Option(metavar="WxH", help="The clips' size, if a depth export depends on it. Repeatable."),
    ] = None,
    no_weights: Annotated[
        bool,
        Option("--no-weights", help="Store only the detector's exports, which run without torch."),
    ] = False,
    settings: SettingsFile = None,
    as_json: Json = False,
) -> None:
    """Store models in a folder, for machines that are offline.

    A model's NAME may end in @REVISION: a commit, a tag or a branch.
    """
    from ..io.options import checked_choice
    from ..models.fetch import Fetcher, FetchRequest
    from ..models.folders import cache_folder
    from ..models.runtimes.hardware import RUNTIMES
    from ..pipeline.config import resolve_settings

    resolved = resolve_settings(settings, detector=detector, geometry=geometry)
    resolved = resolved._with("depth", model=depth_model, reconstruction_model=reconstruction_model)
    uses_depth = resolved.geometry.method == "depth"
    requests = [FetchRequest.parse("detector", resolved.detector.model)]
    if uses_depth or depth_model:
        requests.append(FetchRequest.parse("depth", resolved.depth.model))
    if uses_depth or reconstruction_model:
        requests.append(FetchRequest.parse("reconstruction", resolved.depth.reconstruction_model))
    if size and len(requests) == 1:
        raise UsageError("--size is for the depth models; add --geometry depth, or leave it out")
    if no_weights and runtime == "torch":
        raise UsageError(
            "--no-weights: --runtime torch needs the weights; leave out one of the two"
        )
    fetcher = Fetcher(
        cache=(out.expanduser() if out else cache_folder()).absolute(),
        runtime=checked_choice("runtime", runtime, RUNTIMES),
        frame_sizes=_frame_sizes(size or []),
        detector_weights=not no_weights,
        announce=lambda note: print_lines([note], err=True),
    )
    document = _document(fetcher.cache, [fetcher.fetch(request) for request in requests])
    if as_json:
        print_json(document)
    else:
        print_lines(_lines(document, requests))
