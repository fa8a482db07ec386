"""Fills a cache with what scoring needs, for a machine that cannot reach the hub."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, TypeAlias

from ..errors import ModelError, UsageError
from .cache import Export
from .depth.card import Task
from .depth.families import require_metric
from .depth.framing import Framing
from .download import HubError, commit_on_hub
from .fetched import StoredModel
from .folders import cache_errors, known_caches
from .hub import Checkpoint, fetched_copy, local_folder, require_checkpoint, require_hub_name
from .hub_cache import COMMIT, cached_snapshot
from .metric_depth import input_sizes
from .preprocess import Size
from .reconstructor import LICENCE
from .storing import Stored, store_export, store_weights

Role: TypeAlias = Literal["detector", "depth", "reconstruction"]

_FLAGS = {
    "detector": "--detector",
    "depth": "--depth-model",
    "reconstruction": "--reconstruction-model",
}
# Seconds to wait for the hub's first answer.
_PATIENCE = 30


@dataclass(frozen=True)
class Request:
    role: Role
    name: str
    revision: str | None  # a commit, a branch or a tag
    folder: Path | None  # of a model that is not on the hub

    @classmethod
    def parse(cls, role: Role, text: str) -> Self:
        """From a folder, NAME or NAME@REVISION."""
        if folder := local_folder(text):
            require_checkpoint(text, folder)
            return cls(role, text, None, folder)
        name, marked, revision = text.partition("@")
        if marked and (not revision or local_folder(name)):
            forms = "a folder, a name on the hub or NAME@REVISION"
            raise UsageError(f"{_FLAGS[role]}: expected {forms}, got {text!r}")
        require_hub_name(name, _FLAGS[role])
        return cls(role, name, revision or None, None)


@dataclass(frozen=True)
class Fetched:
    role: Role
    checkpoint: Checkpoint
    weights: Stored | None  # None for a folder, which stays where it is
    exports: list[Stored]


@dataclass(frozen=True, kw_only=True)
class Fetcher:
    cache: Path
    runtime: str  # that the node will score with
    pictures: Sequence[Size]  # that the depth networks will see
    announce: Callable[[str], None]

    def fetch(self, request: Request) -> Fetched:
        if request.role == "reconstruction":
            self.announce(LICENCE)
        with cache_errors("--out chooses another folder"):
            if request.folder:
                # Not by its path, which would mean nothing once the cache has moved.
                checkpoint = Checkpoint(request.folder.resolve().name, request.folder, True)
                return Fetched(request.role, checkpoint, None, self._exports(request, checkpoint))
            model = StoredModel(self.cache, request.name)
            with _hub_errors(request):
                weights = store_weights(model, self._commit(model, request.revision), self.announce)
            checkpoint = Checkpoint(request.name, weights.folder, is_local=False)
            exports = self._exports(request, checkpoint)
            # Last, so that scoring keeps the old revision until the new one is complete.
            is_alias = request.revision != checkpoint.revision
            model.choose(checkpoint.revision, request.revision if is_alias else None)
        return Fetched(request.role, checkpoint, weights, exports)

    def _commit(self, model: StoredModel, revision: str | None) -> str:
        if revision is None:
            return _commit_in_use(model) or commit_on_hub(model.name, None, _PATIENCE)
        if COMMIT.fullmatch(revision) and _is_on_disk(model, revision):
            return revision
        try:
            return commit_on_hub(model.name, revision, _PATIENCE)
        except HubError as error:
            with suppress(ModelError):
                if (choice := model.choice()) and choice.requested == revision:
                    self.announce(f"Keeping {model.name}@{revision} as it was fetched ({error})")
                    return choice.revision
            raise

    def _exports(self, request: Request, checkpoint: Checkpoint) -> list[Stored]:
        if request.role == "detector":
            float32 = store_export(Export.of_detector(checkpoint), self.cache, self.announce)
            int8 = Export.of_int8(checkpoint, float32.folder)
            return [float32, store_export(int8, self.cache, self.announce)]
        stored = []
        for export in self._depth_exports(request.role, checkpoint):
            try:
                stored.append(store_export(export, self.cache, self.announce))
            except ModelError as error:
                if self.runtime != "auto":
                    raise
                self.announce(f"Scoring will have to export, or run in torch, since {error}")
        return stored

    def _depth_exports(self, role: Role, checkpoint: Checkpoint) -> list[Export]:
        """Those that scoring would make with this runtime."""
        if role == "depth":
            require_metric(checkpoint)
        if self.runtime == "torch" or (role == "reconstruction" and self.runtime == "auto"):
            return []
        if role == "depth":
            sizes = input_sizes(checkpoint, self.pictures)
        else:
            sizes = sorted({Framing.of(picture).canvas for picture in self.pictures})
        if not sizes:
            self.announce(f"{checkpoint.name} is exported only if --size gives the clips' size")
        task: Task = "metric" if role == "depth" else "reconstruction"
        return [Export.of_depth(checkpoint, task, size) for size in sizes]


def _is_on_disk(model: StoredModel, commit: str) -> bool:
    places = [model, *(StoredModel(cache, model.name) for cache in known_caches())]
    in_hub_cache = cached_snapshot(model.name, commit) is not None
    return in_hub_cache or any(commit in place.revisions() for place in places)


def _commit_in_use(model: StoredModel) -> str | None:
    """In the cache that is being filled, or else for scoring on this machine."""
    try:
        if choice := model.choice():
            return choice.revision
    except ModelError as error:
        if len(revisions := model.revisions()) > 1:
            raise ModelError(
                f"{model.folder}: no longer says which revision is in use; "
                f"fetch {model.name}@REVISION with one of {', '.join(revisions)}"
            ) from error
        if revisions:
            return revisions[0]
    with suppress(ModelError):
        if copy := fetched_copy(model.name):
            return copy.name
    return None


@contextmanager
def _hub_errors(request: Request) -> Iterator[None]:
    try:
        yield
    except HubError as error:
        wanted = request.name + (f"@{request.revision}" if request.revision else "")
        raise ModelError(
            f"{wanted}: is no folder, and cannot be fetched from the hub ({error}); "
            "check the name, and run pedra fetch on a machine that is online",
            code="model_unavailable",
        ) from error
