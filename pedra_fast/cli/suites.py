"""`pedra prompts` and `pedra start-frames`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..report.text import counted
from .options import Homography
from .printing import print_lines

Suffix = Annotated[
    str, Option(metavar=".EXT", help="Of the clips to be generated; '' for folders of frames.")
]


def prompts(
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE", readable=False, help="A .csv or .jsonl file. [default: standard output]"
        ),
    ] = None,
    scenes: Annotated[
        int, Option(metavar="N", help="Prompts of each of the nine categories.")
    ] = 20,
    samples: Annotated[int, Option(metavar="N", help="Clips of each prompt.")] = 5,
    suffix: Suffix = ".mp4",
) -> None:
    """Write the text-to-video suite. Its prompts are model-written, and are not the paper's."""
    from ..io.manifest import manifest_csv
    from ..protocol.suites.prompts import prompt_rows, write_prompts

    rows = prompt_rows(scenes, samples, suffix)
    if out:
        write_prompts(rows, out)
    else:
        sys.stdout.write(manifest_csv(rows))
    message = f"{counted(len(rows), 'clip')} of {len(rows) // samples} prompts"
    message += ", which are model-written and are not the paper's"
    print_lines([f"{out}: {message}" if out else message], err=out is None)


def start_frames(
    out: Annotated[Path, Option(metavar="FOLDER", readable=False, help="A new or empty folder.")],
    inputs: Annotated[
        list[str] | None,
        Argument(metavar="INPUT...", help="Real videos, folders of frames, or folders of these."),
    ] = None,
    manifest: Annotated[
        str | None,
        Option(metavar="FILE", help="Each video's scene, frame rate, homography and prompt."),
    ] = None,
    seconds: Annotated[float, Option(metavar="N", help="The length of each real clip.")] = 5,
    count: Annotated[
        int | None,
        Option(metavar="N", help="Start frames from each video, evenly spread. [default: all]"),
    ] = None,
    scene: Annotated[
        str | None, Option(metavar="NAME", help="For all the videos. [default: each one's name]")
    ] = None,
    fps: Annotated[
        float | None, Option(metavar="N", help="Frames in a second of real time.")
    ] = None,
    homography: Homography = None,
    homography_axes: Annotated[
        str | None,
        Option(
            metavar="xy|rc",
            help="Whether it takes (x, y, 1) or (row, column, 1). [default: xy; rc for ETH/UCY's]",
        ),
    ] = None,
    prompt: Annotated[
        str | None, Option(metavar="TEXT", help="For the generator. [default: to walk on]")
    ] = None,
    suffix: Suffix = ".mp4",
) -> None:
    """Cut start frames and their real continuations from videos, for image to video."""
    from ..io.options import ReadOptions
    from ..pipeline.inputs import split_inputs
    from ..protocol.suites.recordings import RecordingSpec, open_recordings
    from ..protocol.suites.start_frames import GENERATED_MANIFEST, REAL_MANIFEST, write_start_frames
    from .progress import shown_progress

    items, manifest_path = split_inputs(inputs or [], manifest)
    labels = {"scene": (scene or "").strip(), "prompt": (prompt or "").strip()}
    defaults = RecordingSpec(
        fps=ReadOptions(fps=fps).fps,
        homography=None if homography is None else Path(homography),
        axes=homography_axes,
        labels={name: text for name, text in labels.items() if text},
    )
    paths = [Path(str(item)) for item in items]
    recordings = open_recordings(
        paths, None if manifest_path is None else Path(manifest_path), defaults
    )
    warnings = (f"warning: {r.path}: {text}" for r in recordings for text in r.warnings)
    print_lines(warnings, err=True)
    with shown_progress() as progress:
        starts = write_start_frames(
            recordings, out, progress, seconds=seconds, most=count, suffix=suffix
        )
    by_scene = ", ".join(f"{number:,} of {name}" for name, number in starts.items())
    print_lines(
        [
            f"{out}: {counted(sum(starts.values()), 'start frame')} ({by_scene})",
            f"{out / REAL_MANIFEST} lists the real clips, "
            f"and {out / GENERATED_MANIFEST} those to generate",
        ]
    )
