"""What `pedra fetch` notes in each folder that it stores, so that damage can be found."""

import hashlib
import json
from pathlib import Path

from ..errors import ModelError
from ..io.output import write_atomically

RECORD_VERSION = 1
RECORD_FILE = "pedra-record.json"


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stored_files(folder: Path) -> list[Path]:
    files = (path for path in folder.iterdir() if path.is_file() and path.name != RECORD_FILE)
    return sorted(path for path in files if path.suffix != ".partial")


def write_record(folder: Path, name: str, revision: str) -> None:
    files = {
        path.name: {"bytes": path.stat().st_size, "sha256": _sha256(path)}
        for path in stored_files(folder)
    }
    record = {"version": RECORD_VERSION, "name": name, "revision": revision, "files": files}
    write_atomically(folder / RECORD_FILE, json.dumps(record, indent=2) + "\n")


def has_record(folder: Path) -> bool:
    return (folder / RECORD_FILE).exists()


def damage(folder: Path, *, by_checksum: bool) -> str | None:
    """Says how a folder differs from its record. Sizes alone take no time to compare."""
    try:
        record = json.loads((folder / RECORD_FILE).read_bytes())
        if record["version"] != RECORD_VERSION or not record["files"]:
            return f"{RECORD_FILE} is not of version {RECORD_VERSION}"
        for name, expected in record["files"].items():
            path = folder / Path(name).name
            if path.stat().st_size != expected["bytes"]:
                return f"{name} has the wrong size"
            if by_checksum and _sha256(path) != expected["sha256"]:
                return f"{name} has the wrong checksum"
    except OSError as error:
        return f"{Path(error.filename or folder).name}: {error.strerror}"
    except (ValueError, LookupError, TypeError, AttributeError):
        return f"{RECORD_FILE} cannot be read"
    return None


def is_intact(folder: Path) -> bool:
    return damage(folder, by_checksum=True) is None


def damaged(path: Path, cause: str) -> ModelError:
    return ModelError(
        f"{path}: is damaged ({cause}); run pedra fetch on this PEDRA_CACHE to repair it",
        code="model_unavailable",
    )


def require_whole(folder: Path) -> None:
    if cause := damage(folder, by_checksum=False):
        raise damaged(folder, cause)
