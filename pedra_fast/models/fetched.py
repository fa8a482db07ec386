"""The weights that `pedra fetch` has stored, and which revision of each model is in use."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from ..errors import ModelError, first_line
from ..io.output import write_atomically
from .hub_cache import COMMIT, is_hub_name
from .record import RECORD_VERSION, damaged, require_whole

_SHELF = f"weights/v{RECORD_VERSION}"
_CHOICE_FILE = "in-use.json"


@dataclass(frozen=True, kw_only=True)
class Choice:
    version: int = RECORD_VERSION
    name: str
    revision: str
    requested: str | None  # the branch or tag that led to it


@dataclass(frozen=True)
class StoredModel:
    """One model's place in a cache. It has a folder for each revision, and may be empty."""

    cache: Path
    name: str

    @classmethod
    def all_in(cls, cache: Path) -> list[Self]:
        choices = sorted(cache.glob(f"{_SHELF}/*/{_CHOICE_FILE}"))
        return [cls(cache, path.parent.name.replace("--", "/")) for path in choices]

    @property
    def folder(self) -> Path:
        return self.cache / _SHELF / self.name.replace("/", "--")

    def revisions(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("*") if COMMIT.fullmatch(path.name))

    def choice(self) -> Choice | None:
        path = self.folder / _CHOICE_FILE
        try:
            choice = Choice(**json.loads(path.read_bytes()))
            if choice.version != RECORD_VERSION or not COMMIT.fullmatch(choice.revision):
                raise ValueError("it names no revision")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except PermissionError as error:
            mend = "let this user read it, or set PEDRA_CACHE to another folder"
            raise ModelError(f"{path}: {error.strerror}; {mend}") from error
        except (OSError, ValueError, TypeError) as error:
            raise damaged(path, first_line(error)) from error
        return choice

    def choose(self, revision: str, requested: str | None) -> None:
        with suppress(ModelError):
            old = self.choice()
            if old and old.revision == revision and requested in (None, old.requested):
                return
        choice = Choice(name=self.name, revision=revision, requested=requested)
        write_atomically(self.folder / _CHOICE_FILE, json.dumps(asdict(choice), indent=2) + "\n")

    def summary(self) -> dict[str, str | None]:
        """For a list of models, which damage should not end."""
        revision = fault = None
        try:
            revision = choice.revision if (choice := self.choice()) else None
            self.weights_in_use()
        except ModelError as error:
            fault = str(error)
        return {"name": self.name, "revision": revision, "fault": fault}

    def weights_in_use(self) -> Path | None:
        """Damage is an error, since another copy might be of another revision."""
        if not is_hub_name(self.name) or (choice := self.choice()) is None:
            return None
        require_whole(self.folder / choice.revision)
        return self.folder / choice.revision
