"""What the traffic commands print without --json."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from ..report.text import aligned, counted

Json = Mapping[str, Any]

_MOST_ROWS = 40


def _listed(names: list[str]) -> str:
    return ", ".join(names) or "none"


def draft(found: Json) -> Iterator[str]:
    scenario = found["scenario"]
    modes = {own["actor"]: own["mode"] for own in scenario["program"]}
    rows = [["actor", "class", "state", "route", "program"]]
    for own in scenario["actors"]:
        route = "{lane} -> {exit}".format(**own["route"]) if own["route"] else ""
        rows.append([own["id"], own["class"], own["state"], route, modes.get(own["id"], "")])
    yield from aligned(rows, 5)
    yield ""
    for own in found["conflicts"]:
        yield "{} and {} may meet in {}".format(*own["actors"], own["zone"])
    if not found["conflicts"]:
        yield "No two routes conflict."
    if found["seconds_left"] < scenario["horizon"] - 0.25:
        yield f"The clip has only {found['seconds_left']:.1f} s after this frame; check the draft."
    yield f"wrote {_listed(found['files'])}"


def checks(found: Json) -> Iterator[str]:
    def told(own: Json) -> str:
        return ": ".join(filter(None, (own["file"], own["field"], own["message"])))

    for file in found["files"]:
        yield from (f"error: {told(own)}" for own in file["problems"])
        yield from (f"warning: {told(own)}" for own in file["warnings"])
        if "preserve" in file:
            sets = "; ".join(f"{key}: {_listed(file[key])}" for key in ("interacting", "preserve"))
            yield f"{file['file']}: valid; {sets}"
        elif not file["problems"]:
            yield f"{file['file']}: valid"


def _row(output: Json, names: tuple[str, ...]) -> list[str]:
    from ..traffic.taxonomy import as_option

    execution, score = output["execution"], output["score"]
    if not (verdict := score["automatic"]):
        return [output["file"], *["-"] * len(names), f"failed call: {execution['error_code']}"]
    note = score.get("dominant") or ""
    if repair := score.get("repair"):
        note = f"{note}; --repair {as_option(repair['rule'], repair['actor'])}"
    words = (verdict[name] or "-" for name in names)
    return [output["file"], *(word.replace("not_applicable", "n/a") for word in words), note]


def verdicts(found: Json) -> Iterator[str]:
    from ..traffic.records.ratings import QUESTIONS
    from ..traffic.storing import UNVERIFIED

    outputs = found["outputs"]
    for stage, asked in QUESTIONS.items():
        names = (*asked, "success") if stage == "generator" else asked
        if own := [each for each in outputs if each["execution"]["stage"] == stage][:_MOST_ROWS]:
            rows = [["output", *names, "failure"], *(_row(each, names) for each in own)]
            yield from aligned(rows, len(rows[0]))
            for each in own:
                spans = {
                    f["message"]: f for f in each["score"]["findings"] if f["cause"] != UNVERIFIED
                }
                for message, finding in spans.items():
                    yield "{}: {predicate}, {start:.1f} to {end:.1f} s: {}".format(
                        each["file"], message, **finding
                    )
            yield ""
    tally = Counter(
        "failed calls"
        if not (verdict := own["score"]["automatic"])
        else next((word for word in ("fail", "undecided") if word in verdict.values()), "pass")
        for own in outputs
    )
    told = ", ".join(f"{count:,} {name}" for name, count in tally.most_common())
    more = f" The first {_MOST_ROWS} are shown; --json has all." * (len(outputs) > _MOST_ROWS)
    yield f"{counted(len(outputs), 'output')}: {told}. These verdicts are automatic.{more}"


def unverified(found: Json) -> Iterator[str]:
    """Outputs that could not be looked at, through no fault of their model."""
    from ..traffic.storing import UNVERIFIED

    for own in found["outputs"]:
        first = own["score"]["findings"][:1]
        yield from (
            f"error: {own['file']}: {f['message']}" for f in first if f["cause"] == UNVERIFIED
        )


def samples(found: Json) -> Iterator[str]:
    yield from aligned(
        [["label", "samples"], *([k, f"{n:,}"] for k, n in found["labels"].items())], 1
    )
    faults = [f"{count:,} for {fault}" for fault, count in found["rejected"].items() if count]
    made = f"{counted(found['samples'], 'sample')} of {counted(found['tracks'], 'track')}"
    yield ""
    yield f"{made}, {found['ambiguous']:,} of them ambiguous; windows rejected: {_listed(faults)}"


def summary(found: Json) -> Iterator[str]:
    from ..report.terminal import grid_lines
    from ..traffic.summary.grids import grids_of

    for place, grid in enumerate(grids_of(found)):
        yield from [""] * bool(place)
        yield from grid_lines(grid)


def run(found: Json) -> Iterator[str]:
    stages = Counter(own["stage"] for own in found["requests"])
    calls = counted(stages.total(), "call") + "".join(f", {n:,} to {k}s" for k, n in stages.items())
    if found["summary"]:
        yield from summary(found["summary"])
        yield from ("", f"Made {calls}; {found['reused']:,} were stored already.")
        yield from (f"warning: {own['message']}" for own in found["summary"]["warnings"])
        return
    for own in found["requests"]:
        size = ["{}x{}".format(*own["size"])] if own["size"] else []
        seconds = [f"{own['seconds']:g} s"] if own["seconds"] else []
        yield f"{own['id']}: {', '.join([own['stage'], *own['references'], *size, *seconds])}"
        yield from (f"    {line}" for line in own["prompt"].splitlines() if line)
    yield from ("", f"Would make {calls}; {found['reused']:,} are stored already.")
    yield f"Up to {counted(found['possible_repairs'], 'repair')} would follow. Nothing was called."
    if "reasoner" in stages or "editor" in stages:
        yield "Generators' requests are shown with the scenarios' own programs, and no edit."


def pages(found: Json) -> Iterator[str]:
    yield f"{counted(found['videos'], 'video')} and {counted(found['edits'], 'edit')} to rate, in:"
    yield from found["pages"]


def ratings(found: Json) -> Iterator[str]:
    from ..report.terminal import grid_lines
    from ..traffic.summary.grids import agreement_grid

    yield from grid_lines(agreement_grid(found["agreement"]))
    yield from ("", f"Added {counted(found['ratings'], 'rating')}.")
    if found["disputed"]:
        disputed = counted(found["disputed"], "output")
        yield f"Raters differ on {disputed}; `pedra traffic rate --adjudicate` writes their page."
