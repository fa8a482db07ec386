"""Writes a manifest that `read_manifest` reads back as it was."""

import csv
import io
import json
from collections.abc import Mapping, Sequence

from .manifest_rows import as_spreadsheet_text

Cells = Mapping[str, str | int]


def as_json_lines(rows: Sequence[Cells]) -> str:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def as_table(rows: Sequence[Cells]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    for cells in [names, *([str(row.get(name, "")) for name in names] for row in rows)]:
        writer.writerow(map(as_spreadsheet_text, cells))
    return text.getvalue()
