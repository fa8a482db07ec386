"""Finds each clip's file in a folder, by name.

A file fits a clip if its path below the folder, less its suffix, is how the clip's path ends.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError

# Tools give these names whatever the clip, so the folder above them names it.
_NAMELESS = frozenset({"results", "predictions", "gt", "det", "img1", "exports", "npz", "mini_npz"})
# What MegaSaM adds to a clip's name.
_TOOL_SUFFIX = re.compile(r"_(sgd_cvd_hr|droid)$")

_Name = tuple[str, ...]
_Fit = tuple[int, bool, bool]  # the parts that match, with the clip's suffix, and in its case


@dataclass(frozen=True)
class Pairing:
    flag: str
    files: dict[Path, list[Path]]  # by clip, those that fit it best
    rivals: dict[Path, Path]  # by clip, another that its file fits as well
    wanted: str  # what a clip's file would be called, with {} for the clip's name

    def file_of(self, clip: Path) -> Path:
        if clip in self.rivals:
            raise InputError(
                f"{self.files[clip][0]} fits {self.rivals[clip]} as well; lay {self.flag} out in "
                "the clips' folders, or put the clip's suffix in the file's name",
                code="ambiguous_pair",
            )
        if len(files := self.files.get(clip, [])) > 1:
            raise InputError(
                f"both {files[0]} and {files[1]} fit it; keep one of them in {self.flag}",
                code="ambiguous_pair",
            )
        if not files:
            name = clip.absolute().name if clip.is_dir() else clip.stem
            raise InputError(
                f"has no file in {self.flag}; add {self.wanted.replace('{}', name, 1)}",
                code="no_pair",
            )
        return files[0]

    @property
    def used(self) -> set[Path]:
        return {file.resolve() for files in self.files.values() for file in files}


def _names(path: Path) -> Iterator[_Name]:
    """The path, and then without each nameless last part, and without a tool's suffix."""
    parts = tuple(unicodedata.normalize("NFC", part) for part in path.parts)
    yield parts
    while len(parts) > 1 and parts[-1].lower() in _NAMELESS:
        yield (parts := parts[:-1])
    if parts and (stem := _TOOL_SUFFIX.sub("", parts[-1])) != parts[-1]:
        yield (*parts[:-1], stem)


def _folded(name: _Name) -> _Name:
    return tuple(part.casefold() for part in name)


def _fits(clip: Path, index: dict[_Name, list[tuple[_Name, Path]]]) -> dict[Path, _Fit]:
    path = Path(os.path.normpath(clip.absolute()))
    names = [(name, False) for name in _names(path if clip.is_dir() else path.with_suffix(""))]
    fits: dict[Path, _Fit] = {}
    for name, suffixed in [*names, (next(_names(path)), True)]:
        for length in range(1, len(name) + 1):
            for own, file in index.get(_folded(name[-length:]), ()):
                fit = length, suffixed and not clip.is_dir(), own == name[-length:]
                fits[file] = max(fit, fits.get(file, fit))
    return fits


def pair_by_name(
    clips: Sequence[Path], folder: Path, files: Sequence[Path], flag: str, suffix: str
) -> Pairing:
    index = defaultdict(list)
    for file in files:
        for name in _names(file.relative_to(folder).with_suffix("")):
            index[_folded(name)].append((name, file))
    best: dict[Path, list[Path]] = {}
    claims = defaultdict(list)
    for clip in clips:
        fits = _fits(clip, index)
        best[clip] = [file for file, fit in fits.items() if fit == max(fits.values())]
        for file in best[clip]:
            claims[file].append((fits[file], clip))

    rivals = {}
    for file, claimants in claims.items():
        closest = max(fit for fit, _ in claimants)
        winners = [clip for fit, clip in claimants if fit == closest]
        for fit, clip in claimants:
            if fit < closest:
                best[clip].remove(file)
            elif len(winners) > 1:
                rivals[clip] = winners[clip == winners[0]]
    return Pairing(flag, best, rivals, str(folder / f"{{}}{suffix}"))
