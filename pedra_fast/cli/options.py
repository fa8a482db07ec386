"""Options that commands share."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..errors import UsageError

Json = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
Fps = Annotated[
    float | None, Option(metavar="N", help="Frame numbers per second. Overrides a file's own.")
]
Format = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="mot, obsmat, sgan, petrack, csv, sdd, edinburgh or mot-world, if a file does not "
        "show; or the columns' names, such as id,frame,x,y.",
    ),
]
Unit = Annotated[
    str | None,
    Option(
        metavar="m|cm|mm|deg|LENGTH",
        help="Of trajectory files that do not say; or a pixel's length, such as 24.7mm. "
        "[default: m]",
    ),
]
PersonClass = Annotated[
    str | None,
    Option(metavar="NAMES", help="The values of a class column that are people, such as 0."),
]
Stride = Annotated[
    float | None,
    Option(metavar="N", help="The video's frames for each frame number of --tracks."),
]
Size = Annotated[str | None, Option(metavar="WxH", help="The image's size, for MOT files.")]
BoxSize = Annotated[
    str | None,
    Option(
        metavar="WxH", help="The frame that a MOT file's boxes were written in, if not the image."
    ),
]
Homography = Annotated[
    str | None, Option(metavar="FILE", help="A 3x3 matrix from pixels to metres on the ground.")
]
HomographyAxes = Annotated[
    str,
    Option(
        metavar="xy|rc|transposed",
        help="For (x, y, 1), (row, column, 1), or row vectors.",
    ),
]
Geometry = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Where metres come from: people, homography or depth. depth runs VGGT, whose default "
        "weights are for non-commercial use only. [default: the homography if given, else people]",
    ),
]
Fov = Annotated[
    float | None,
    Option(
        metavar="DEGREES", help="The horizontal field of view, if known, for the people method."
    ),
]
Detector = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="A transformers detection checkpoint, on the hub or in a folder, or an .onnx file. "
        "[default: facebook/detr-resnet-50]",
    ),
]
Tracks = Annotated[
    str | None,
    Option(
        metavar="FILE|FOLDER",
        help="MOT tracks or detections for each video, by its name, in place of the detector.",
    ),
]
Reconstruction = Annotated[
    str | None,
    Option(
        metavar="FILE.npz|FOLDER",
        help="Cameras and depth from any tool, by each clip's name. Implies --geometry depth.",
    ),
]
DepthModel = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="A transformers metric-depth checkpoint, on the hub or in a folder. "
        "[default: apple/DepthPro-hf; none beside --reconstruction]",
    ),
]
ReconstructionModel = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="A VGGT checkpoint, on the hub or in a folder. "
        "[default: facebook/VGGT-1B, which is licensed for non-commercial use only]",
    ),
]
Device = Annotated[
    str | None,
    Option(metavar="cpu|cuda", help="Where networks run; cuda:1 is the second GPU. [default: cpu]"),
]
Runtime = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="onnxruntime, tensorrt or torch. One that is named never falls back. "
        "[default: onnxruntime on a CPU; on a GPU, tensorrt, or else torch]",
    ),
]
SettingsFile = Annotated[
    Path | None, Option(metavar="FILE.toml", readable=False, help="Thresholds to change.")
]
Out = Annotated[
    str | None,
    Option(
        metavar="RUN", help="A folder to store every stage in. A later call adds what it lacks."
    ),
]
Manifest = Annotated[
    str | None,
    Option(
        metavar="FILE", help="CSV or JSON Lines: each clip's labels, frame rate and homography."
    ),
]
Workers = Annotated[
    int | None,
    Option(
        metavar="N",
        help="Processes; 0 works in this one. [default: one for each GPU, or each core]",
    ),
]
Shard = Annotated[
    str | None, Option(metavar="i/N", help="Do every Nth clip, as task i of a job array.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]
RetryFailed = Annotated[bool, Option("--retry-failed", help="Do the run's failed clips again.")]
Replace = Annotated[
    bool,
    Option(
        "--replace", help="Let these clips, even failed ones, replace the run's of the same names."
    ),
]
Prune = Annotated[bool, Option("--prune", help="Remove the run's clips that this call lacks.")]
Force = Annotated[bool, Option("--force", help="Replace files that this command did not write.")]
Timeout = Annotated[
    float | None,
    Option(
        metavar="SECONDS", help="Fail a clip that shows no progress for so long. [default: 900]"
    ),
]
Runs = Annotated[list[str], Argument(metavar="RUN...", help="Folders from `pedra score --out`.")]
Reference = Annotated[
    str | None,
    Option(
        metavar="RUN|FILE",
        help="A run of real clips, for image to video; or a file from `pedra reference`. "
        "[default: the public crowds that ship with pedra_fast]",
    ),
]
Common = Annotated[
    bool, Option("--common", help="Use only the prompts that every model was measured on.")
]
Tables = Annotated[
    Path | None,
    Option(metavar="FOLDER", readable=False, help="Write every table as CSV, Markdown and LaTeX."),
]
Resamples = Annotated[int, Option(metavar="N", help="For the intervals.")]
Seed = Annotated[int, Option(metavar="N", help="Of the resamples.")]


def parse_size(flag: str, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if found := re.fullmatch(r"\s*(\d{1,9})\s*[x×,]\s*(\d{1,9})\s*", text.lower()):
        return int(found[1]), int(found[2])
    raise UsageError(f"{flag}: expected a width and a height such as 1920x1080, got {text!r}")
