from collections.abc import Iterable, Mapping
from typing import Any


def printable(text: str) -> str:
    """A file's name cannot move the cursor or start a new line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def ran_on(runtimes: Iterable[Mapping[str, str | None]]) -> str:
    """A clause that names each runtime but the CPU's default."""
    chosen = (runtime for runtime in runtimes if runtime["name"] != "onnxruntime")
    names = {f"{r['library']} in {r['precision']} on {r['gpu'] or 'the CPU'}" for r in chosen}
    return "".join(f"; {name}" for name in sorted(names))


def sureness(geometry: dict[str, Any]) -> str:
    """How the camera moves and how far the speeds may be off, where a clip's geometry says."""
    motion, interval = geometry.get("camera_motion"), geometry["scale_interval"]
    parts = [f"; camera {'taken to be still' if motion == 'unseen' else motion}"] if motion else []
    if interval:
        parts.append(f"; true velocity {interval[0]:.2f} to {interval[1]:.2f} times this")
    return "".join(parts)
