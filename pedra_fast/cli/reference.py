"""`pedra reference`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..errors import UsageError
from .options import Force, Format, Fps, Json, PersonClass, SettingsFile, Unit
from .printing import print_json, print_lines, print_warnings


def _is_reference(path: Path) -> bool:
    from ..protocol.reference_file import read_reference_file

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
            help="Where a manifest's paths start. [default: its own folder]",
        ),
    ] = None,
    fps: Fps = None,
    format: Format = None,
    unit: Unit = None,
    person_class: PersonClass = None,
    settings: SettingsFile = None,
) -> None:
    """Show how real crowds move, or measure your own for `pedra compare`."""
    from ..io.options import ReadOptions
    from ..io.output import require_replaceable
    from ..protocol.reference import Reference, load_reference
    from ..protocol.reference_building import LENGTHS, build_reference
    from ..protocol.reference_sets import read_sets
    from ..settings import Settings
    from .reference_lines import reference_lines

    # A reference is known by its suffix, and must not replace an input.
    if out and out.suffix.lower() != ".json":
        raise UsageError(f"--out: expected a name that ends in .json, got {out}")
    if out:
        require_replaceable(out, _is_reference, "--out", force)
    if inputs and not (len(inputs) == 1 and inputs[0].suffix.lower() == ".json"):
        chosen = Settings.from_toml(settings) if settings else Settings()
        options = ReadOptions(fps=fps, format=format, unit=unit, person_class=person_class)
        sets, notices = read_sets(inputs, root, options, chosen.metrics)
        found = Reference(build_reference(name, sets, seconds or LENGTHS, chosen))
    elif out or root or fps or format or unit or person_class or settings:
        raise UsageError("a reference is made from trajectories; give their files, or a manifest")
    else:
        found, notices = load_reference(inputs[0] if inputs else None), []
    if out:
        found.file.write(out)
    described = found.describe(seconds[0] if seconds else None)
    described["lengths"] = [own.seconds for own in found.file.lengths]
    notices += found.cautions(found.file.settings, seconds or [])
    if as_json:
        print_json({"schema": 1} | described | {"warnings": [*map(vars, notices)]})
    else:
        print_lines(reference_lines(described))
    print_warnings(notices)
