"""Which of a call's clips a run holds already, and the ids that the others get in it."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ..io.manifest import LABELS
from ..pipeline.clip import ClipSpec
from ..pipeline.inputs import folder_labels
from .fingerprint import input_digest
from .options import RunOptions
from .store.locations import real_path_finder


class StoredClip(NamedTuple):
    path: str | None
    content: str | None
    labels: Mapping[str, str]
    has_result: bool


class Names(NamedTuple):
    clips: list[ClipSpec]  # with their ids and labels in the run
    former_ids: dict[str, str]  # of those that the run holds, by their ids from now on
    name_clashes: Sequence[str] = ()  # the ids of those whose names other inputs had taken


def labels_by_folders(id: str) -> Mapping[str, str]:
    return folder_labels(id.rpartition("/")[0])


def _input_root(clip: ClipSpec) -> str:
    """The folder in which its id starts."""
    above = [".."] * (clip.id.count("/") + 1)
    return os.path.realpath(os.path.normpath(Path(clip.path.absolute(), *above)))


def _folder_prefixes(stored: Mapping[str, StoredClip]) -> tuple[dict[str, str], set[str]]:
    """How ids begin in each folder that holds stored clips; and those that hold them deeper."""
    prefixes: dict[str, str] = {}
    trees = set()
    for id, entry in stored.items():
        path, is_parent = entry.path or "", True
        while path and id and path.rpartition("/")[2] == id.rpartition("/")[2]:
            path, id = path.rpartition("/")[0], id.rpartition("/")[0]
            prefixes.setdefault(path, id and f"{id}/")
            trees |= set() if is_parent else {path}
            is_parent = False
    return prefixes, trees


def _wanted_ids(clips: Sequence[ClipSpec], stored: Mapping[str, StoredClip]) -> list[str]:
    """A file below a folder that was scored is named as if that folder had been given."""
    prefixes, trees = _folder_prefixes(stored)
    by_folder: dict[tuple[str, str], str] = {}
    ids = []
    for clip in clips:
        folders = (clip.source or "").rpartition("/")[0], clip.id.rpartition("/")[0]
        if clip.source and folders not in by_folder:
            parent, _, name = (root := _input_root(clip)).rpartition("/")
            below_tree = f"{prefixes[parent]}{name}/" if parent in trees else ""
            by_folder[folders] = prefixes.get(root, below_tree)
        ids.append(by_folder[folders] + clip.id if clip.source else clip.id)
    return ids


def _by_path(
    clips: Sequence[ClipSpec], wanted: list[str], stored: Mapping[str, StoredClip]
) -> dict[int, str]:
    real_path, ids_at = real_path_finder(), defaultdict(list)
    for id, entry in stored.items():
        ids_at[entry.path].append(id)
    found = {}
    for index, clip in enumerate(clips):
        if clip.source and (ids := ids_at.get(real_path(clip.source))):
            ids.remove(id := wanted[index] if wanted[index] in ids else ids[0])
            found[index] = id
    return found


def _by_content(
    new: Mapping[int, ClipSpec],
    wanted: list[str],
    stored: Mapping[str, StoredClip],
    contents_of: Callable[[list[ClipSpec]], list[str]],
) -> dict[int, str]:
    """Those of `new` that are stored clips which were copied, moved or renamed."""
    gone = {id for id, entry in stored.items() if not (entry.path and os.path.lexists(entry.path))}
    namesakes = {index: wanted[index] for index in new if wanted[index] in stored}
    indices = [*(new if any(stored[id].content for id in gone) else namesakes)]
    contents = dict(zip(indices, contents_of([new[index] for index in indices]), strict=True))

    def is_same(index: int, id: str) -> bool:
        return input_digest(stored[id].content or "") == input_digest(contents[index])

    same = {index: id for index, id in namesakes.items() if is_same(index, id)}
    is_copy = (same or gone.issuperset(namesakes.values())) and all(
        (index in same or not stored[id].content)
        and (id in gone or _model(new[index], id) in (None, stored[id].labels.get("model")))
        for index, id in namesakes.items()
    )
    copied = namesakes if is_copy else {}
    found = {index: id for index, id in same.items() if id in gone} | copied
    by_content = defaultdict(list)
    for id in sorted(gone.difference(found.values())):
        by_content[input_digest(stored[id].content or "")].append(id)
    for index in indices:
        if index not in found and (ids := by_content[input_digest(contents[index])]):
            found[index] = ids.pop(0)
    # Two generators' empty files are alike too, so failures alone show no move.
    return found if any(stored[id].has_result for id in found.values()) else copied


def _model(clip: ClipSpec, id: str) -> str | None:
    return _labels_under(clip, id).get("model")


def _manifest_labels(clip: ClipSpec) -> dict[str, str]:
    by_folders = labels_by_folders(clip.id)
    return {key: value for key, value in clip.labels.items() if by_folders.get(key) != value}


def _labels_under(clip: ClipSpec, id: str) -> Mapping[str, str]:
    if id == clip.id:
        return clip.labels
    given = _manifest_labels(clip)
    if given.keys().isdisjoint(LABELS[:3]):
        return {**labels_by_folders(id), **given}
    # Or two generators' clips from one manifest would be pooled.
    added = labels_by_folders(id.removesuffix(clip.id)) if id.endswith(clip.id) else {}
    return {"model": added["model"], **clip.labels} if "model" in added else clip.labels


def _numbered(name: str) -> Iterator[str]:
    if name == "#":  # data in memory
        return (f"#{number}" for number in count())
    stem, suffix = os.path.splitext(name)  # noqa: PTH122
    return (f"{stem}-{number}{suffix}" for number in count(2))


def _free_ids(wanted: dict[int, str], taken: set[str]) -> dict[int, str]:
    ids, in_use = dict(wanted), taken.union(wanted.values())
    numbers = cache(_numbered)
    for index, name in wanted.items():
        if name in taken:
            candidates = numbers("#" if name[0] == "#" and name[1:].isdigit() else name)
            ids[index] = next(id for id in candidates if id not in in_use)
            in_use.add(ids[index])
    return ids


def _free_prefix(clip: ClipSpec, taken: set[str]) -> str:
    """The name of the folder that was given, unless that is the user's."""
    root = Path(_input_root(clip))
    name = root.name if root.name and root != Path("~").expanduser().resolve() else "inputs"
    folders = {id.partition("/")[0] for id in taken}
    return next(
        n for n in (name, *(f"{name}-{k}" for k in range(2, len(folders) + 3))) if n not in folders
    )


def name_clips(
    clips: Sequence[ClipSpec],
    stored: Mapping[str, StoredClip],
    contents_of: Callable[[list[ClipSpec]], list[str]],
    options: RunOptions,
    *,
    has_manifest: bool,
) -> Names:
    """An input is known by its place, or else by its content. No other takes its id unasked."""
    if not stored:
        return Names([*clips], {})
    starts_over = options.replace and options.prune
    wanted = [clip.id for clip in clips] if starts_over else _wanted_ids(clips, stored)
    known = _by_path(clips, wanted, stored)
    if starts_over:
        return Names([*clips], {id: id for index, id in known.items() if id == wanted[index]})
    in_place = set(known)
    if new := {index: clip for index, clip in enumerate(clips) if index not in known}:
        claimed = set(known.values())
        unclaimed = {id: entry for id, entry in stored.items() if id not in claimed}
        known |= _by_content(new, wanted, unclaimed, contents_of)

    taken = set(known.values() if options.replace or options.prune else stored)
    ids = dict(known)
    for index, former in known.items():
        # More folders in an id tell more of its labels, so only a move shortens one.
        is_deeper = wanted[index].count("/") > former.count("/")
        has_moved = index not in in_place and not former.endswith(f"/{wanted[index]}")
        if clips[index].source and (is_deeper or has_moved) and wanted[index] not in taken:
            ids[index] = wanted[index]
            taken.add(wanted[index])
    new = {index: clip for index, clip in new.items() if index not in known}
    clashes = [index for index, clip in new.items() if clip.source and wanted[index] in taken]
    if clashes and not known:
        prefix = _free_prefix(clips[clashes[0]], taken)
        wanted = [f"{prefix}/{clip.id}" if clip.source else clip.id for clip in clips]
    ids |= _free_ids({index: wanted[index] for index in new}, taken)

    named = []
    for index, clip in enumerate(clips):
        id = ids[index]
        # A call that names one file, or leaves out the manifest, knows less than the run does.
        knows_less = id != clip.id or not has_manifest
        if known.get(index) == id and knows_less and not options.replace:
            labels: Mapping[str, str] = {**stored[id].labels, **_manifest_labels(clip)}
        else:
            labels = _labels_under(clip, id)
        named.append(clip._replace(id=id, labels=labels))
    former_ids = {ids[index]: former for index, former in known.items()}
    return Names(named, former_ids, [ids[index] for index in clashes])
