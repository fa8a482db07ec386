"""The nine kinds of prompt, and how a clip shows which it was made from."""

import re
from collections.abc import Iterable

DENSITIES = ("sparse", "moderate", "crowded")
INTERACTIONS = ("directional", "multidirectional", "converging")
AXES = {"density": DENSITIES, "interaction": INTERACTIONS}

_PROMPT = re.compile(rf"(?:{'|'.join(DENSITIES)})-(?:{'|'.join(INTERACTIONS)})-\d\d(?!\d)")


def prompt_name(density: str, interaction: str, number: int) -> str:
    return f"{density}-{interaction}-{number:02}"


def prompt_in(file_name: str) -> str | None:
    """The suite's name for the prompt, whatever a generation script has put around it."""
    found = _PROMPT.search(file_name.lower())
    return found[0] if found else None


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"multi[-_ ]", "multi", text.lower()))


def is_category(text: str) -> bool:
    words = _words(text)
    return bool(words) and {*DENSITIES, *INTERACTIONS}.issuperset(words)


def level_in(axis: str, texts: Iterable[str]) -> str | None:
    """From the first of the texts that names one."""
    return next((word for text in texts for word in _words(text) if word in AXES[axis]), None)


def level_named(axis: str, label: str) -> str | None:
    """A label may also be the paper's two letters, such as "Sp."."""
    short = {level[:2]: level for level in AXES[axis]}
    return short.get(label.lower().rstrip(".")) or level_in(axis, [label])
