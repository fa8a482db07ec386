"""The text-to-video suite and its nine categories. The prompts are model-written, and are not the
paper's."""

import re
import tomllib
from collections.abc import Iterable
from importlib import resources
from itertools import product
from pathlib import Path

from ...errors import UsageError
from ...io.discovery import ANIMATION_SUFFIXES, MOVIE_SUFFIXES
from ...io.manifest import JSON_SUFFIXES, ManifestRow, manifest_csv, manifest_jsonl
from ...io.output import output_errors, write_atomically

DENSITIES = ("sparse", "moderate", "crowded")
INTERACTIONS = ("directional", "multidirectional", "converging")
# A category is one level on each axis.
AXES = {"density": DENSITIES, "interaction": INTERACTIONS}

_MAX_SCENES, _MAX_SAMPLES = 20, 99
_PROMPT_NAME = re.compile(rf"(?:{'|'.join(DENSITIES)})-(?:{'|'.join(INTERACTIONS)})-\d\d(?!\d)")


def prompt_name(density: str, interaction: str, number: int) -> str:
    return f"{density}-{interaction}-{number:02}"


def find_prompt_name(file_name: str) -> str | None:
    """The suite's name for a clip's prompt, whatever a generation script has put around it."""
    match = _PROMPT_NAME.search(file_name.lower())
    return match[0] if match else None


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"multi[-_ ]", "multi", text.lower()))


def is_category(text: str) -> bool:
    words = _words(text)
    return bool(words) and {*DENSITIES, *INTERACTIONS}.issuperset(words)


def find_level(axis: str, texts: Iterable[str]) -> str | None:
    """The first word in the texts that is a level of the axis."""
    return next((word for text in texts for word in _words(text) if word in AXES[axis]), None)


def parse_level(axis: str, label: str) -> str | None:
    """A label may also be the paper's abbreviation, such as "Sp."."""
    abbreviations = {level[:2]: level for level in AXES[axis]}
    return abbreviations.get(label.lower().rstrip(".")) or find_level(axis, [label])


def checked_suffix(suffix: str) -> str:
    """Validates the suffix of the clips to generate. A folder of frames has none."""
    dotted, known = "." + suffix.removeprefix("."), sorted(MOVIE_SUFFIXES | ANIMATION_SUFFIXES)
    if suffix and dotted.lower() not in known:
        raise UsageError(
            f"--suffix: expected one of {', '.join(known)}, or '' for folders of frames, "
            f"got {suffix!r}"
        )
    return suffix and dotted


def prompt_rows(scenes: int, samples: int, suffix: str) -> list[ManifestRow]:
    """The manifest. A smaller suite is a subset of the whole, with the same names and seeds."""
    limits = ("--scenes", scenes, _MAX_SCENES), ("--samples", samples, _MAX_SAMPLES)
    for flag, count, limit in limits:
        if not 1 <= count <= limit:
            raise UsageError(f"{flag}: expected 1 to {limit}, got {count}")
    suffix = checked_suffix(suffix)
    texts = tomllib.loads((resources.files(__package__) / "prompts.toml").read_text("utf-8"))
    return [
        {
            "path": f"{prompt_name(density, interaction, scene)}-{sample}{suffix}",
            "prompt": texts[density][interaction][scene - 1],
            "seed": 10_000 * category + 100 * scene + sample,
            "density": density,
            "interaction": interaction,
            "category": f"{density}-{interaction}",
        }
        for category, (density, interaction) in enumerate(product(DENSITIES, INTERACTIONS), 1)
        for scene, sample in product(range(1, scenes + 1), range(1, samples + 1))
    ]


def write_prompts(rows: list[ManifestRow], out: Path) -> None:
    if out.suffix.lower() not in {".csv", *JSON_SUFFIXES}:
        raise UsageError(f"{out}: --out must end in .csv or .jsonl")
    text = (manifest_csv(rows) if out.suffix.lower() == ".csv" else manifest_jsonl(rows)).encode()
    with output_errors(out):
        if out.exists() and not (out.is_file() and out.read_bytes() == text):
            raise UsageError(f"{out}: holds something else; remove it, or choose another --out")
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out, text)
