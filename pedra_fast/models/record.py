"""The cache's records: the checksums of a folder, and the pinned revision of a model."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from ..errors import ModelError, first_line
from ..io.output import PARTIAL_SUFFIX, write_atomically

COMMIT = re.compile(r"[0-9a-f]{40}")
_VERSION = 1
_CHECKSUM_FILE = "pedra-record.json"
_PINS, _PIN_FILE = f"revisions/v{_VERSION}", "in-use.json"
# Earlier releases kept a model's pin here, beside a folder of weights for each revision.
_LEGACY_WEIGHTS = "weights/v1"


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def payload_files(folder: Path) -> list[Path]:
    """The files that a folder's checksums cover."""
    files = (path for path in folder.iterdir() if path.is_file() and path.name != _CHECKSUM_FILE)
    return sorted(path for path in files if path.suffix != PARTIAL_SUFFIX)


def write_checksums(folder: Path, name: str, revision: str) -> None:
    files = {
        path.name: {"bytes": path.stat().st_size, "sha256": sha256(path)}
        for path in payload_files(folder)
    }
    record = {"version": _VERSION, "name": name, "revision": revision, "files": files}
    write_atomically(folder / _CHECKSUM_FILE, json.dumps(record, indent=2) + "\n")


def has_checksums(folder: Path) -> bool:
    return (folder / _CHECKSUM_FILE).exists()


def find_damage(folder: Path, *, sizes_only: bool = False) -> str | None:
    """Describes how a folder differs from its record, or None if it does not."""
    try:
        record = json.loads((folder / _CHECKSUM_FILE).read_bytes())
        if record["version"] != _VERSION or not record["files"]:
            return f"{_CHECKSUM_FILE} is not of version {_VERSION}"
        for name, expected in record["files"].items():
            path = folder / Path(name).name
            if path.stat().st_size != expected["bytes"]:
                return f"{name} has the wrong size"
            if not sizes_only and sha256(path) != expected["sha256"]:
                return f"{name} has the wrong checksum"
    except OSError as error:
        return f"{Path(error.filename or folder).name}: {error.strerror}"
    except (ValueError, LookupError, TypeError, AttributeError):
        return f"{_CHECKSUM_FILE} cannot be read"
    return None


def is_intact(folder: Path) -> bool:
    return find_damage(folder) is None


def _damage_error(path: Path, cause: str) -> ModelError:
    return ModelError(
        f"{path}: is damaged ({cause}); run pedra fetch on this PEDRA_CACHE to repair it",
        code="model_unavailable",
    )


def require_complete(folder: Path) -> None:
    """Compares sizes alone, which takes no time."""
    if cause := find_damage(folder, sizes_only=True):
        raise _damage_error(folder, cause)


def _model_folder(cache: Path, root: str, name: str) -> Path:
    return cache / root / name.replace("/", "--")


def legacy_weights(cache: Path, name: str) -> Path:
    return _model_folder(cache, _LEGACY_WEIGHTS, name)


def pinned_names(cache: Path) -> list[str]:
    files = [
        file for root in (_PINS, _LEGACY_WEIGHTS) for file in cache.glob(f"{root}/*/{_PIN_FILE}")
    ]
    return sorted({file.parent.name.replace("--", "/") for file in files})


@dataclass(frozen=True, kw_only=True)
class RevisionPin:
    """The commit that a name on the hub stands for in one cache."""

    version: int = _VERSION
    name: str
    revision: str
    requested: str | None  # the branch or tag that led to it
    fetched: bool = True  # by `pedra fetch`, rather than by the first scoring

    @classmethod
    def read(cls, cache: Path, name: str) -> Self | None:
        """Damage is an error, since another copy of the model might be of another revision."""
        for root in (_PINS, _LEGACY_WEIGHTS):
            path = _model_folder(cache, root, name) / _PIN_FILE
            try:
                pin = cls(**json.loads(path.read_bytes()))
                if pin.version != _VERSION or not COMMIT.fullmatch(pin.revision):
                    raise ValueError("it names no revision")
            except (FileNotFoundError, NotADirectoryError):
                continue
            except PermissionError as error:
                hint = "let this user read it, or set PEDRA_CACHE to another folder"
                raise ModelError(f"{path}: {error.strerror}; {hint}") from error
            except (OSError, ValueError, TypeError) as error:
                raise _damage_error(path, first_line(error)) from error
            return pin
        return None

    def write(self, cache: Path) -> None:
        """Leaves an equivalent pin untouched, so that a complete cache may be read-only."""
        with suppress(ModelError):
            old = self.read(cache, self.name)
            if old and not self.fetched:
                return
            is_same = old and old.fetched and old.revision == self.revision
            if old and is_same and self.requested in (None, old.requested):
                return
        (folder := _model_folder(cache, _PINS, self.name)).mkdir(parents=True, exist_ok=True)
        write_atomically(folder / _PIN_FILE, json.dumps(asdict(self), indent=2) + "\n")
