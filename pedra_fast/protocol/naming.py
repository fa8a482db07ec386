"""Names for runs and data sets. They are shared, so they tell nothing of where the files lie."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

_FOLDERS = re.compile(r"(?<![^\s'\"(])(?:/[^/\s][^/:;,]*)+/(?=\S)")


def distinct_names(paths: Sequence[Path], names: Sequence[str]) -> list[str]:
    """Equal names get the name of their folder in front, if that tells them apart, and else a
    number. A home folder's name is the user's, and is not used."""
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 (Path.home may raise)
    parents = (Path(os.path.realpath(path)).parent for path in paths)
    longer = [
        name if home.is_relative_to(parent) else f"{parent.name}/{name}"
        for parent, name in zip(parents, names, strict=True)
    ]
    of_names, of_longer, seen, found = Counter(names), Counter(longer), Counter[str](), []
    for name, other in zip(names, longer, strict=True):
        seen[name] += 1
        unique = other if other != name and of_longer[other] == 1 else f"{name} ({seen[name]})"
        found.append(name if of_names[name] == 1 else unique)
    return found


def without_folders(message: str) -> str:
    """Absolute paths become their last part."""
    return _FOLDERS.sub("", message)
