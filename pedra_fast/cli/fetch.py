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
    from ..models.fetching import Fetched
    from ..models.storing import Stored

_LONGEST_SIDE = 16384


def _pictures(sizes: list[str]) -> list[tuple[int, int]]:
    pictures = [size for text in sizes if (size := parse_size("--size", text))]
    for width, height in pictures:
        if not (0 < width <= _LONGEST_SIDE and 0 < height <= _LONGEST_SIDE):
            raise UsageError(
                f"--size: expected sides of 1 to {_LONGEST_SIDE}, got {width}x{height}"
            )
    return pictures


def _document(cache: Path, models: list["Fetched"]) -> dict[str, Any]:
    def part(stored: "Stored") -> dict[str, Any]:
        return {
            "path": str(stored.folder.relative_to(cache)),
            "bytes": sum(file.stat().st_size for file in stored.folder.iterdir()),
            "action": stored.action,
        }

    entries = [
        {
            "role": model.role,
            "name": str(model.checkpoint.folder)
            if model.weights is None
            else model.checkpoint.name,
            "revision": model.checkpoint.revision,
            "weights": model.weights and part(model.weights),
            "exports": list(map(part, model.exports)),
        }
        for model in models
    ]
    return {"schema": 1, "cache": str(cache), "models": entries}


def _lines(document: dict[str, Any]) -> Iterator[str]:
    def row(kind: str, part: dict[str, Any]) -> str:
        return f"  {kind:<8} {part['action']:<10} {part['bytes'] / 1e6:>6,.0f} MB  {part['path']}"

    for model in document["models"]:
        yield "{name} at {revision}".format(**model)
        in_place = "  weights  stay in their folder, which the node needs too"
        yield row("weights", model["weights"]) if model["weights"] else in_place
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
    settings: SettingsFile = None,
    as_json: Json = False,
) -> None:
    """Store models in a folder, for machines that are offline.

    A model's NAME may end in @REVISION: a commit, a tag or a branch.
    """
    from ..io.options import checked_choice
    from ..models.fetching import Fetcher, Request
    from ..models.folders import cache_folder
    from ..models.runtimes.hardware import RUNTIMES
    from ..pipeline.config import resolve_settings

    chosen = resolve_settings(settings, detector=detector, geometry=geometry)
    chosen = chosen._with("depth", model=depth_model, reconstruction_model=reconstruction_model)
    by_depth = chosen.geometry.method == "depth"
    requests = [Request.parse("detector", chosen.detector.model)]
    if by_depth or depth_model:
        requests.append(Request.parse("depth", chosen.depth.model))
    if by_depth or reconstruction_model:
        requests.append(Request.parse("reconstruction", chosen.depth.reconstruction_model))
    if size and len(requests) == 1:
        raise UsageError("--size is for the depth models; add --geometry depth, or leave it out")
    fetcher = Fetcher(
        cache=(out.expanduser() if out else cache_folder()).absolute(),
        runtime=checked_choice("runtime", runtime, RUNTIMES),
        pictures=_pictures(size or []),
        announce=lambda note: print_lines([note], err=True),
    )
    document = _document(fetcher.cache, [fetcher.fetch(request) for request in requests])
    if as_json:
        print_json(document)
    else:
        print_lines(_lines(document))
