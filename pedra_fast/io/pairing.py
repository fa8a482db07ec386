"""Pairs each clip with its file in a folder, such as that of `--tracks`, by name.

A file matches a clip if the clip's path ends with the file's relative path, suffixes aside.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError

# Tools use these names for every clip, so the parent folder identifies the clip.
_GENERIC_NAMES = frozenset(
    {"results", "predictions", "gt", "det", "img1", "exports", "npz", "mini_npz"}
)
# What MegaSaM adds to a clip's name.
_TOOL_SUFFIX = re.compile(r"_(sgd_cvd_hr|droid)$")

_Name = tuple[str, ...]
_Match = tuple[int, bool, bool]  # path parts matched, suffix matched, case matched


@dataclass(frozen=True)
class Pairing:
    flag: str
    files: dict[Path, list[Path]]  # each clip's best matches
    conflicts: dict[Path, Path]  # for a clip, another clip that its file matches equally well
    expected_name: str  # a template for error messages, with {} for the clip's name

    def file_of(self, clip: Path) -> Path:
        if clip in self.conflicts:
            raise InputError(
                f"{self.files[clip][0]} fits {self.conflicts[clip]} as well; lay {self.flag} out "
                "in the clips' folders, or put the clip's suffix in the file's name",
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
                f"has no file in {self.flag}; add {self.expected_name.replace('{}', name, 1)}",
                code="no_pair",
            )
        return files[0]

    @property
    def used(self) -> set[Path]:
        return {file.resolve() for files in self.files.values() for file in files}


def _candidate_names(path: Path) -> Iterator[_Name]:
    """The path's parts, then without each generic last part, and without a tool's suffix."""
    parts = tuple(unicodedata.normalize("NFC", part) for part in path.parts)
    yield parts
    while len(parts) > 1 and parts[-1].lower() in _GENERIC_NAMES:
        yield (parts := parts[:-1])
    if parts and (stem := _TOOL_SUFFIX.sub("", parts[-1])) != parts[-1]:
        yield (*parts[:-1], stem)


def _casefold(name: _Name) -> _Name:
    return tuple(part.casefold() for part in name)


def _matches(clip: Path, index: dict[_Name, list[tuple[_Name, Path]]]) -> dict[Path, _Match]:
    path = Path(os.path.normpath(clip.absolute()))
    names = [
        (name, False) for name in _candidate_names(path if clip.is_dir() else path.with_suffix(""))
    ]
    matches: dict[Path, _Match] = {}
    for name, suffixed in [*names, (next(_candidate_names(path)), True)]:
        for length in range(1, len(name) + 1):
            for file_name, file in index.get(_casefold(name[-length:]), ()):
                match = length, suffixed and not clip.is_dir(), file_name == name[-length:]
                matches[file] = max(match, matches.get(file, match))
    return matches


def pair_by_name(
    clips: Sequence[Path], folder: Path, files: Sequence[Path], flag: str, suffix: str
) -> Pairing:
    index = defaultdict(list)
    for file in files:
        for name in _candidate_names(file.relative_to(folder).with_suffix("")):
            index[_casefold(name)].append((name, file))
    best: dict[Path, list[Path]] = {}
    claims = defaultdict(list)
    for clip in clips:
        matches = _matches(clip, index)
        best[clip] = [file for file, match in matches.items() if match == max(matches.values())]
        for file in best[clip]:
            claims[file].append((matches[file], clip))

    conflicts = {}
    for file, claimants in claims.items():
        best_match = max(match for match, _ in claimants)
        winners = [clip for match, clip in claimants if match == best_match]
        for match, clip in claimants:
            if match < best_match:
                best[clip].remove(file)
            elif len(winners) > 1:
                conflicts[clip] = winners[clip == winners[0]]
    return Pairing(flag, best, conflicts, str(folder / f"{{}}{suffix}"))
