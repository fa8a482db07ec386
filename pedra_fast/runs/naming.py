"""Which of a call's clips a run holds already, and the ids that the others get in it."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ..io.manifest_names import LABELS
from ..pipeline.clip import ClipSpec
from ..pipeline.inputs import folder_labels
from .options import RunOptions
from .store.locations import real_path_finder


class StoredClip(NamedTuple):
    path: str | None
    content: str | None
    labels: Mapping[str, str]
    has_result: bool


class Names(NamedTuple):
    subjects: list[ClipSpec]  # with their ids and labels in the run
    former_ids: dict[str, str]  # of those that the run holds, by their ids from now on
    name_clashes: Sequence[str] = ()  # the ids of those whose names other inputs had taken


def labels_by_folders(id: str) -> Mapping[str, str]:
    return folder_labels(id.rpartition("/")[0])


def _input_root(subject: ClipSpec) -> str:
    """The folder in which its id starts."""
    above = [".."] * (subject.id.count("/") + 1)
    return os.path.realpath(os.path.normpath(Path(subject.path.absolute(), *above)))


def _folder_prefixes(stored: Mapping[str, StoredClip]) -> tuple[dict[str, str], set[str]]:
    """How ids begin in each folder that holds stored clips; and those that hold them deeper."""
    prefixes: dict[str, str] = {}
    trees = set()
    for id, clip in stored.items():
        path, is_parent = clip.path or "", True
        while path and id and path.rpartition("/")[2] == id.rpartition("/")[2]:
            path, id = path.rpartition("/")[0], id.rpartition("/")[0]
            prefixes.setdefault(path, id and f"{id}/")
            trees |= set() if is_parent else {path}
            is_parent = False
    return prefixes, trees


def _wanted_ids(subjects: Sequence[ClipSpec], stored: Mapping[str, StoredClip]) -> list[str]:
    """A file below a folder that was scored is named as if that folder had been given."""
    prefixes, trees = _folder_prefixes(stored)
    by_folder: dict[tuple[str, str], str] = {}
    ids = []
    for subject in subjects:
        folders = (subject.source or "").rpartition("/")[0], subject.id.rpartition("/")[0]
        if subject.source and folders not in by_folder:
            parent, _, name = (root := _input_root(subject)).rpartition("/")
            below_tree = f"{prefixes[parent]}{name}/" if parent in trees else ""
            by_folder[folders] = prefixes.get(root, below_tree)
        ids.append(by_folder[folders] + subject.id if subject.source else subject.id)
    return ids


def _by_path(
    subjects: Sequence[ClipSpec], wanted: list[str], stored: Mapping[str, StoredClip]
) -> dict[int, str]:
    real_path, ids_at = real_path_finder(), defaultdict(list)
    for id, clip in stored.items():
        ids_at[clip.path].append(id)
    found = {}
    for place, subject in enumerate(subjects):
        if subject.source and (ids := ids_at.get(real_path(subject.source))):
            ids.remove(id := wanted[place] if wanted[place] in ids else ids[0])
            found[place] = id
    return found


def _by_content(
    new: Mapping[int, ClipSpec],
    wanted: list[str],
    stored: Mapping[str, StoredClip],
    contents_of: Callable[[list[ClipSpec]], list[str]],
) -> dict[int, str]:
    """Those of `new` that are stored clips which were copied, moved or renamed."""
    gone = {id for id, clip in stored.items() if not (clip.path and os.path.lexists(clip.path))}
    namesakes = {place: wanted[place] for place in new if wanted[place] in stored}
    places = [*(new if any(stored[id].content for id in gone) else namesakes)]
    contents = dict(zip(places, contents_of([new[place] for place in places]), strict=True))

    def is_same(place: int, id: str) -> bool:
        return (stored[id].content or "").partition("/")[0] == contents[place].partition("/")[0]

    same = {place: id for place, id in namesakes.items() if is_same(place, id)}
    is_copy = (same or gone.issuperset(namesakes.values())) and all(
        (place in same or not stored[id].content)
        and (id in gone or _model(new[place], id) in (None, stored[id].labels.get("model")))
        for place, id in namesakes.items()
    )
    copied = namesakes if is_copy else {}
    found = {place: id for place, id in same.items() if id in gone} | copied
    by_content = defaultdict(list)
    for id in sorted(gone.difference(found.values())):
        by_content[(stored[id].content or "").partition("/")[0]].append(id)
    for place in places:
        if place not in found and (ids := by_content[contents[place].partition("/")[0]]):
            found[place] = ids.pop(0)
    # Two generators' empty files are alike too, so failures alone show no move.
    return found if any(stored[id].has_result for id in found.values()) else copied


def _model(subject: ClipSpec, id: str) -> str | None:
    return _labels_under(subject, id).get("model")


def _manifest_labels(subject: ClipSpec) -> dict[str, str]:
    by_folders = labels_by_folders(subject.id)
    return {key: value for key, value in subject.labels.items() if by_folders.get(key) != value}


def _labels_under(subject: ClipSpec, id: str) -> Mapping[str, str]:
    if id == subject.id:
        return subject.labels
    given = _manifest_labels(subject)
    if given.keys().isdisjoint(LABELS[:3]):
        return {**labels_by_folders(id), **given}
    # Or two generators' clips from one manifest would be pooled.
    added = labels_by_folders(id.removesuffix(subject.id)) if id.endswith(subject.id) else {}
    return {"model": added["model"], **subject.labels} if "model" in added else subject.labels


def _numbered(name: str) -> Iterator[str]:
    if name == "#":  # data in memory
        return (f"#{number}" for number in count())
    stem, suffix = os.path.splitext(name)  # noqa: PTH122
    return (f"{stem}-{number}{suffix}" for number in count(2))


def _free_ids(wanted: dict[int, str], taken: set[str]) -> dict[int, str]:
    ids, in_use = dict(wanted), taken.union(wanted.values())
    numbers = cache(_numbered)
    for place, name in wanted.items():
        if name in taken:
            candidates = numbers("#" if name[0] == "#" and name[1:].isdigit() else name)
            ids[place] = next(id for id in candidates if id not in in_use)
            in_use.add(ids[place])
    return ids


def _free_prefix(subject: ClipSpec, taken: set[str]) -> str:
    """The name of the folder that was given, unless that is the user's."""
    root = Path(_input_root(subject))
    name = root.name if root.name and root != Path("~").expanduser().resolve() else "inputs"
    folders = {id.partition("/")[0] for id in taken}
    return next(
        n for n in (name, *(f"{name}-{k}" for k in range(2, len(folders) + 3))) if n not in folders
    )


def name_clips(
    subjects: Sequence[ClipSpec],
    stored: Mapping[str, StoredClip],
    contents_of: Callable[[list[ClipSpec]], list[str]],
    spread: RunOptions,
    *,
    has_manifest: bool,
) -> Names:
    """An input is known by its place, or else by its content. No other takes its id unasked."""
    if not stored:
        return Names([*subjects], {})
    starts_over = spread.replace and spread.prune
    wanted = [each.id for each in subjects] if starts_over else _wanted_ids(subjects, stored)
    known = _by_path(subjects, wanted, stored)
    if starts_over:
        return Names([*subjects], {id: id for place, id in known.items() if id == wanted[place]})
    in_place = set(known)
    if new := {place: each for place, each in enumerate(subjects) if place not in known}:
        claimed = set(known.values())
        unclaimed = {id: clip for id, clip in stored.items() if id not in claimed}
        known |= _by_content(new, wanted, unclaimed, contents_of)

    taken = set(known.values() if spread.replace or spread.prune else stored)
    ids = dict(known)
    for place, former in known.items():
        # More folders in an id tell more of its labels, so only a move shortens one.
        is_deeper = wanted[place].count("/") > former.count("/")
        has_moved = place not in in_place and not former.endswith(f"/{wanted[place]}")
        if subjects[place].source and (is_deeper or has_moved) and wanted[place] not in taken:
            ids[place] = wanted[place]
            taken.add(wanted[place])
    new = {place: each for place, each in new.items() if place not in known}
    clashes = [place for place, each in new.items() if each.source and wanted[place] in taken]
    if clashes and not known:
        prefix = _free_prefix(subjects[clashes[0]], taken)
        wanted = [f"{prefix}/{each.id}" if each.source else each.id for each in subjects]
    ids |= _free_ids({place: wanted[place] for place in new}, taken)

    named = []
    for place, subject in enumerate(subjects):
        id = ids[place]
        # A call that names one file, or leaves out the manifest, knows less than the run does.
        knows_less = id != subject.id or not has_manifest
        if known.get(place) == id and knows_less and not spread.replace:
            labels: Mapping[str, str] = {**stored[id].labels, **_manifest_labels(subject)}
        else:
            labels = _labels_under(subject, id)
        named.append(subject._replace(id=id, labels=labels))
    former_ids = {ids[place]: former for place, former in known.items()}
    return Names(named, former_ids, [ids[place] for place in clashes])
