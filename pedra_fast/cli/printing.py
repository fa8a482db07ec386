import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import typer

from ..report.text import printable

if TYPE_CHECKING:
    from ..data import Notice


def print_lines(lines: Iterable[str], *, err: bool = False) -> None:
    for line in lines:
        typer.echo(printable(line), err=err)


def print_json(document: dict[str, Any]) -> None:
    typer.echo(json.dumps(document, indent=2, allow_nan=False))


def print_warnings(notices: Iterable["Notice"]) -> None:
    print_lines((f"warning: {notice.message}" for notice in notices), err=True)
