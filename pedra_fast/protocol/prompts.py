"""The text-to-video suite. Its prompts are model-written, and are not the paper's."""

import tomllib
from importlib import resources
from itertools import product
from pathlib import Path

from ..errors import UsageError
from ..io.discovery import ANIMATION_SUFFIXES, MOVIE_SUFFIXES
from ..io.manifest import JSON_SUFFIXES, ManifestRow, manifest_csv, manifest_jsonl
from ..io.output import output_errors, write_atomically
from .categories import DENSITIES, INTERACTIONS, prompt_name

SCENES, MOST_SAMPLES = 20, 99


def checked_suffix(suffix: str) -> str:
    """Of a generated clip. A folder of frames has none."""
    dotted, known = "." + suffix.removeprefix("."), sorted(MOVIE_SUFFIXES | ANIMATION_SUFFIXES)
    if suffix and dotted.lower() not in known:
        raise UsageError(
            f"--suffix: expected one of {', '.join(known)}, or '' for folders of frames, "
            f"got {suffix!r}"
        )
    return suffix and dotted


def prompt_rows(scenes: int, samples: int, suffix: str) -> list[ManifestRow]:
    """A smaller suite is a part of the whole, with the same names and seeds."""
    for flag, count, most in (("--scenes", scenes, SCENES), ("--samples", samples, MOST_SAMPLES)):
        if not 1 <= count <= most:
            raise UsageError(f"{flag}: expected 1 to {most}, got {count}")
    suffix = checked_suffix(suffix)
    texts = tomllib.loads((resources.files(__package__) / "prompts.toml").read_text("utf-8"))
    return [
        {
            "path": f"{prompt_name(density, interaction, scene)}-{sample}{suffix}",
            "prompt": texts[density][interaction][scene - 1],
            "seed": 10_000 * kind + 100 * scene + sample,
            "density": density,
            "interaction": interaction,
            "category": f"{density}-{interaction}",
        }
        for kind, (density, interaction) in enumerate(product(DENSITIES, INTERACTIONS), 1)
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
