"""Every call to the hub."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from typing import Any

from ..errors import first_line, needs_extra
from .hub_cache import COMMIT, hub_cache_folder

# Pickled weights are never read, and no code from a checkpoint is run.
CHECKPOINT_FILES = ["*.json", "*.safetensors"]


class HubError(Exception):
    """Its caller knows the mend."""


@contextmanager
def _hub() -> Iterator[Any]:
    with needs_extra("video"):
        import huggingface_hub
        from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]
    try:
        with disable_progress_bars():
            yield huggingface_hub
    except Exception as error:  # the hub's, the HTTP client's and the disk's
        raise HubError(first_line(error)) from error


def commit_on_hub(name: str, revision: str | None, patience: float) -> str:
    """On a thread, since behind a silent firewall the client would wait on the name server, and
    then on each address in turn."""
    answer: Future[str] = Future()

    def ask() -> None:
        try:
            answer.set_result(hub.HfApi().model_info(name, revision=revision, timeout=patience).sha)
        except Exception as error:
            answer.set_exception(error)

    with _hub() as hub:
        (asking := Thread(target=ask, daemon=True)).start()
        asking.join(patience)
        if not answer.done():
            raise TimeoutError(f"no answer in {patience:g} s")
        if not COMMIT.fullmatch(answer.result() or ""):
            raise ValueError("its answer names no commit")
        return answer.result()


def download_to_hub_cache(name: str) -> Path:
    with _hub() as hub:
        options = {"allow_patterns": CHECKPOINT_FILES, "cache_dir": hub_cache_folder()}
        return Path(hub.snapshot_download(name, **options))


def download_to(folder: Path, name: str, commit: str) -> None:
    """Past the hub's cache, since a home folder may be too small. It leaves `.cache` there."""
    with _hub() as hub:
        hub.snapshot_download(
            name,
            revision=commit,
            allow_patterns=CHECKPOINT_FILES,
            ignore_patterns=["*/*"],
            local_dir=folder,
            cache_dir=folder / ".cache/hub",
        )


def complete_snapshot(name: str, commit: str) -> Path | None:
    """From the hub's cache, unless that knows of files that it lacks. Uses no network."""
    try:
        with _hub() as hub:
            options = {"allow_patterns": CHECKPOINT_FILES, "cache_dir": hub_cache_folder()}
            return Path(
                hub.snapshot_download(name, revision=commit, local_files_only=True, **options)
            )
    except HubError:
        return None
