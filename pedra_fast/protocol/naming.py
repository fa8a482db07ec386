"""How results name runs, data sets and clips. Results get shared, so no name reveals a path."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..data import Notice
from ..kernels.arrays import NDArray

if TYPE_CHECKING:
    from ..runs.reader import RunReader

_FOLDERS = re.compile(r"(?<![^\s'\"(])(?:/[^/\s][^/:;,]*)+/(?=\S)")


def distinct_names(paths: Sequence[Path], names: Sequence[str]) -> list[str]:
    """Prefixes equal names with their parent folder if that makes them unique, and else numbers
    them. A home folder is never used, since it has the user's name."""
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 (Path.home may raise)
    parents = (Path(os.path.realpath(path)).parent for path in paths)
    prefixed = [
        name if home.is_relative_to(parent) else f"{parent.name}/{name}"
        for parent, name in zip(parents, names, strict=True)
    ]
    name_counts, prefixed_counts, number = Counter(names), Counter(prefixed), Counter[str]()
    distinct = []
    for name, longer in zip(names, prefixed, strict=True):
        number[name] += 1
        is_unique = longer != name and prefixed_counts[longer] == 1
        fallback = longer if is_unique else f"{name} ({number[name]})"
        distinct.append(name if name_counts[name] == 1 else fallback)
    return distinct


def strip_folders(message: str) -> str:
    """Replaces each absolute path by its last component."""
    return _FOLDERS.sub("", message)


def clip_warnings(name: str, run: "RunReader", rows: NDArray) -> Iterator[Notice]:
    """The warnings of stored clips: one for each code, naming the first clip that has it."""
    from ..runs.store.codec import decode_warnings  # `Scorer` must not load pyarrow

    by_code: dict[str, dict[str, str]] = defaultdict(dict)
    for id, text in zip(run.column("clip")[rows], run.column("warnings")[rows], strict=True):
        for notice in decode_warnings(text or "[]"):
            by_code[notice.code].setdefault(id, notice.message)
    for code, messages in by_code.items():
        id, message = next(iter(messages.items()))
        more = f" and {len(messages) - 1:,} more of {len(rows):,} clips" * (len(messages) > 1)
        yield Notice(code, f"{name}: {id.rpartition('/')[2]}{more}: {strip_folders(message)}")
