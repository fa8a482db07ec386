"""Carries the warnings of stored clips into what is made from them."""

from collections import defaultdict
from collections.abc import Iterator

from ..data import Notice
from ..kernels.arrays import NDArray
from ..runs.reader import RunReader
from ..runs.store.codec import decode_warnings
from .naming import without_folders


def clip_warnings(name: str, run: RunReader, rows: NDArray) -> Iterator[Notice]:
    """One for each code, with the first clip's message."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for id, text in zip(run.column("clip")[rows], run.column("warnings")[rows], strict=True):
        for notice in decode_warnings(text or "[]"):
            found[notice.code].setdefault(id, notice.message)
    for code, messages in found.items():
        id, message = next(iter(messages.items()))
        more = f" and {len(messages) - 1:,} more of {len(rows):,} clips" * (len(messages) > 1)
        yield Notice(code, f"{name}: {id.rpartition('/')[2]}{more}: {without_folders(message)}")
