"""What the names of a manifest's columns mean."""

import difflib
import re
from functools import lru_cache

from ..errors import InputError

_MAX_COLUMNS = 1000
LABELS = ("model", "scene", "category", "prompt")

_SPELLINGS = {
    "path": "path file filename filepath video videopath videofile videofilename "
    "clip clippath clipfile",
    "fps": "fps framerate framespersecond videofps",
    "homography": "homography homographies homographypath homographyfile homographymatrix",
    "homography_axes": "homographyaxes homographyaxis",
    "start_frame": "startframe startframepath startframefile",
}
_FIELDS = {name: field for field, names in _SPELLINGS.items() for name in names.split()}
# A misspelt path column fails anyway, but these would pass as labels and change the scores.
_OPTIONAL = [name for name, field in _FIELDS.items() if field != "path"]
_FRAME_NUMBER = re.compile("startframe(id|idx|index|no|nr|num|number)")


def _normalize_name(name: str) -> str:
    """Strips case, punctuation and a remark in brackets, as in "Frame rate (Hz)"."""
    return re.sub(r"\([^()]*\)|[\W_]", "", name.lower())


def _field_of(name: str) -> str | None:
    return _FIELDS.get(_normalize_name(name))


def _check_not_misspelt(name: str) -> None:
    if _FRAME_NUMBER.fullmatch(letters := _normalize_name(name)):
        return
    matches = difflib.get_close_matches(letters, _OPTIONAL, 1, cutoff=0.88)
    if set(letters) == set("fps"):  # too short for a ratio to tell
        matches = ["fps"]
    if matches or letters.startswith("homogr"):
        meant = _FIELDS[matches[0]] if matches else "homography"
        raise InputError(
            f"the column {name[:40]!r} is not known; did you mean {meant}? "
            "If it is a label, give it a less similar name"
        )


@lru_cache(maxsize=256)  # each line of JSON repeats its names
def _column_keys(names: tuple[str, ...]) -> tuple[str, ...]:
    """Each column's field, or else its lower-case name as a label; empty for an unnamed column."""
    if len(names) > _MAX_COLUMNS:
        raise InputError(f"has {len(names):,} columns; keep at most {_MAX_COLUMNS:,}")
    labels = [" ".join(name.lower().split()) for name in names]
    has_plain_path = "path" in labels
    columns: dict[str, str] = {}
    keys = []
    for name, label in zip(names, labels, strict=True):
        field = _field_of(name)
        if field is None:
            _check_not_misspelt(name)
        key = label if field is None or (field == "path" and has_plain_path) else field
        if key and key in columns:
            hint = "name the right one path" if key == "path" else "rename one"
            raise InputError(
                f"the columns {columns[key][:40]!r} and {name[:40]!r} could both be {key[:40]}; "
                f"{'rename one' if has_plain_path else hint}"
            )
        columns[key] = name
        keys.append(key)
    return tuple(keys)
