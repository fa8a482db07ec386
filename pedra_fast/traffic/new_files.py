"""Writes a command's files into a folder, and replaces nothing that someone may have edited."""

from collections.abc import Mapping
from pathlib import Path

from ..errors import UsageError
from ..io.output import output_errors, write_atomically


def write_new(folder: Path, files: Mapping[str, str | bytes]) -> None:
    contents = {
        folder / k: own.encode() if isinstance(own, str) else own for k, own in files.items()
    }
    with output_errors(folder):
        for path, content in contents.items():
            if path.exists() and not (path.is_file() and path.read_bytes() == content):
                raise UsageError(
                    f"{path}: holds something else; remove it, or choose another --out"
                )
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content)
