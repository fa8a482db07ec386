"""What `pedra reference` prints."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..metrics import METRICS
from ..protocol.reference_file import MEASURED
from ..report.text import aligned

_SHOWN = [own for own in METRICS if own.name in MEASURED]


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _span(found: Mapping[str, float] | None) -> str:
    return "-" if found is None else "{mean:.2f} ({low:.2f}, {high:.2f})".format_map(found)


def reference_lines(described: Mapping[str, Any]) -> Iterator[str]:
    sets, ranges = described["sets"], described["ranges"]
    lengths = ", ".join(f"{own:g}" for own in described["lengths"])
    yield f"{described['name']}, in windows of {described['seconds']:g} s (it has {lengths})"
    yield ""
    rows = [
        [own["name"], f"{own['windows']:,}", *(_figure(own["metrics"][m.name]) for m in _SHOWN)]
        for own in sets
    ]
    header = [["set", "windows", *(m.name for m in _SHOWN)], ["", "", *(m.unit for m in _SHOWN)]]
    yield from aligned([*header, *rows], 1, 2)
    yield ""
    people = [
        f"{own['from']} to {own['to']}" if own["to"] else f"{own['from']} or more"
        for own in described["bands"].values()
    ]
    header = [["metric", *ranges, "paper"], ["people in view", "", *people, ""]]
    paper = described["published"]
    rows = [
        [m.name, *(_span(own[m.name]) for own in ranges.values()), _figure(paper.get(m.name))]
        for m in _SHOWN
    ]
    yield from aligned([*header, *rows], 1, 2)
    yield ""
    yield "The mean of the data sets, with the lowest and the highest in brackets."
    if apart := [own["name"] for own in sets if own["laboratory"]]:
        yield f"Recorded in a laboratory, and so in no range: {', '.join(apart)}."
    yield "The paper's row is as published: other data sets, by its authors' own definitions."
    if credited := [own for own in sets if own["credit"]]:
        yield ""
        yield from (f"{own['name']}: {own['credit']}" for own in credited)
