"""`pedra reference`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..errors import UsageError
from ..report.text import aligned
from .options import Force, Format, Fps, Json, PersonClass, SettingsFile, Unit
from .printing import print_json, print_lines, print_warnings


def _is_reference(path: Path) -> bool:
    from ..protocol.reference.file import read_reference_file

    try:
        read_reference_file(path)
    except UsageError:
        return False
    return True


def reference(
    inputs: Annotated[
        list[Path] | None,
        Argument(
            metavar="[INPUT]...",
            readable=False,
            help="Trajectory files, folders of them, manifests and runs; or one reference file "
            "to show. [default: show the public crowds that ship with pedra_fast]",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE.json", readable=False, help="For `pedra compare --reference`."),
    ] = None,
    force: Force = False,
    as_json: Json = False,
    seconds: Annotated[
        list[float] | None,
        Option(
            metavar="N",
            help="A window's length; may be repeated, and the first is shown. "
            "[default: 2, 3, 4, 5, 6, 8 and 10, of which 5 is shown]",
        ),
    ] = None,
    name: Annotated[str, Option(metavar="TEXT", help="What tables call it.")] = "own crowds",
    root: Annotated[
        Path | None,
        Option(
            metavar="FOLDER",
            readable=False,
            help="Where a manifest's paths start. [default: its folder]",
        ),
    ] = None,
    fps: Fps = None,
    format: Format = None,
    unit: Unit = None,
    person_class: PersonClass = None,
    settings: SettingsFile = None,
) -> None:
    """Show how real crowds move, or measure yours for `pedra compare`."""
    from ..io.options import ReadOptions
    from ..io.output import require_replaceable
    from ..protocol.reference import Reference, load_reference
    from ..protocol.reference.build import DEFAULT_LENGTHS, build_reference
    from ..protocol.reference.datasets import read_datasets
    from ..settings import Settings

    # A reference is known by its suffix, and must not replace an input.
    if out and out.suffix.lower() != ".json":
        raise UsageError(f"--out: expected a name that ends in .json, got {out}")
    if out:
        require_replaceable(out, _is_reference, "--out", force)
    if inputs and not (len(inputs) == 1 and inputs[0].suffix.lower() == ".json"):
        chosen = Settings.from_toml(settings) if settings else Settings()
        options = ReadOptions(fps=fps, format=format, unit=unit, person_class=person_class)
        datasets, notices = read_datasets(inputs, root, options, chosen.metrics)
        crowds = Reference(build_reference(name, datasets, seconds or DEFAULT_LENGTHS, chosen))
    elif out or root or fps or format or unit or person_class or settings:
        raise UsageError("a reference is made from trajectories; give their files, or a manifest")
    else:
        crowds, notices = load_reference(inputs[0] if inputs else None), []
    if out:
        crowds.file.write(out)
    description = crowds.describe(seconds[0] if seconds else None)
    description["lengths"] = [length.seconds for length in crowds.file.lengths]
    notices += crowds.mismatch_warnings(crowds.file.settings, seconds or [])
    if as_json:
        print_json({"schema": 1} | description | {"warnings": [*map(vars, notices)]})
    else:
        print_lines(_reference_lines(description, {m.name: m.unit for m in crowds.metrics}))
    print_warnings(notices)


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _range(bounds: Mapping[str, float] | None) -> str:
    return "-" if bounds is None else "{mean:.2f} ({low:.2f}, {high:.2f})".format_map(bounds)


def _reference_lines(description: Mapping[str, Any], units: Mapping[str, str]) -> Iterator[str]:
    """`units` has the metrics to show."""
    names, datasets, ranges = [*units], description["sets"], description["ranges"]
    lengths = ", ".join(f"{seconds:g}" for seconds in description["lengths"])
    yield f"{description['name']}, in windows of {description['seconds']:g} s (it has {lengths})"
    yield ""
    header = [["set", "windows", *names], ["", "", *units.values()]]
    rows = [
        [
            dataset["name"],
            f"{dataset['windows']:,}",
            *(_number(dataset["metrics"][n]) for n in names),
        ]
        for dataset in datasets
    ]
    yield from aligned([*header, *rows], 1, 2)
    yield ""
    populations = [
        f"{band['from']} to {band['to']}" if band["to"] else f"{band['from']} or more"
        for band in description["bands"].values()
    ]
    header = [["metric", *ranges, "paper"], ["people in view", "", *populations, ""]]
    published = description["published"]
    rows = [
        [name, *(_range(band[name]) for band in ranges.values()), _number(published.get(name))]
        for name in names
    ]
    yield from aligned([*header, *rows], 1, 2)
    yield ""
    yield "The mean of the data sets, with the lowest and the highest in brackets."
    if laboratories := [dataset["name"] for dataset in datasets if dataset["laboratory"]]:
        yield f"Recorded in a laboratory, and so in no range: {', '.join(laboratories)}."
    yield "The paper's values are as published: other data sets, by its authors' definitions."
    if credited := [dataset for dataset in datasets if dataset["credit"]]:
        yield ""
        yield from (f"{dataset['name']}: {dataset['credit']}" for dataset in credited)
