"""What the names of a manifest's columns mean."""

import difflib
import re
from functools import lru_cache

from ..errors import InputError

MOST_COLUMNS = 1000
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
# A misspelt path is missed anyway, but these would pass as labels and change the scores.
_OPTIONAL = [name for name, field in _FIELDS.items() if field != "path"]
_FRAME_NUMBER = re.compile("startframe(id|idx|index|no|nr|num|number)")


def _letters(name: str) -> str:
    """Without case, punctuation or a remark in brackets, as in "Frame rate (Hz)"."""
    return re.sub(r"\([^()]*\)|[\W_]", "", name.lower())


def field_of(name: str) -> str | None:
    return _FIELDS.get(_letters(name))


def _refuse_near_miss(name: str) -> None:
    if _FRAME_NUMBER.fullmatch(letters := _letters(name)):
        return
    near = difflib.get_close_matches(letters, _OPTIONAL, 1, cutoff=0.88)
    if set(letters) == set("fps"):  # too short for a ratio to tell
        near = ["fps"]
    if near or letters.startswith("homogr"):
        meant = _FIELDS[near[0]] if near else "homography"
        raise InputError(
            f"the column {name[:40]!r} is not known; did you mean {meant}? "
            "If it is a label, give it a less similar name"
        )


@lru_cache(maxsize=256)  # each line of JSON repeats its names
def column_keys(names: tuple[str, ...]) -> tuple[str, ...]:
    """Each column's field, or else its name as a label, which is empty if it has none."""
    if len(names) > MOST_COLUMNS:
        raise InputError(f"has {len(names):,} columns; keep at most {MOST_COLUMNS:,}")
    labels = [" ".join(name.lower().split()) for name in names]
    has_plain_path = "path" in labels
    columns: dict[str, str] = {}
    keys = []
    for name, label in zip(names, labels, strict=True):
        field = field_of(name)
        if field is None:
            _refuse_near_miss(name)
        key = label if field is None or (field == "path" and has_plain_path) else field
        if key and key in columns:
            mend = "name the right one path" if key == "path" else "rename one"
            raise InputError(
                f"the columns {columns[key][:40]!r} and {name[:40]!r} could both be {key[:40]}; "
                f"{'rename one' if has_plain_path else mend}"
            )
        columns[key] = name
        keys.append(key)
    return tuple(keys)
