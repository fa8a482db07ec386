"""Writes a manifest that `read_manifest` reads back as it was."""

import csv
import io
import json
from collections.abc import Mapping, Sequence

from .manifest_rows import _escape_formulas

ManifestRow = Mapping[str, str | int]


def manifest_jsonl(rows: Sequence[ManifestRow]) -> str:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def manifest_csv(rows: Sequence[ManifestRow]) -> str:
    """CSV text that `read_manifest` reads back unchanged, and in which a spreadsheet finds no
    formula."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    for cells in [names, *([str(row.get(name, "")) for name in names] for row in rows)]:
        writer.writerow(map(_escape_formulas, cells))
    return text.getvalue()
