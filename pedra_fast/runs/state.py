"""Which of a call's clips a run has results for."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

from ..pipeline.clip import ClipSpec
from .fingerprint import Stamp, content_of, stamp_of, stamp_to_store
from .keys import KeyBuilder, Keys
from .store.parquet import CacheKey
from .store.store import Store

_HASHING_THREADS = 4


@dataclass(slots=True)
class ClipState:
    """A clip's content is not hashed unless the run has something under its id."""

    spec: ClipSpec
    stamp: Stamp
    content: str | None = None
    keys: Keys | None = None
    row: int | None = None  # of its score, if all its results are stored
    status: str | None = None

    def cache_key(self, table: str) -> CacheKey:
        return self.keys.cache_key(self.spec.id, table) if self.keys else CacheKey(self.spec.id, "")


class RunState:
    def __init__(
        self,
        store: Store,
        clips: Sequence[ClipSpec],
        key_builder: KeyBuilder,
        contents: dict[str, str],
        known_ids: Iterable[str],
    ) -> None:
        """`contents` are the digests known by their stamps, and gains those that are found here.
        `known_ids` are of clips that the run holds, perhaps under other ids."""
        self._key_builder, self._contents = key_builder, contents
        self.files = store.files()
        self.scores, rows = store.all_scores()
        store.refresh()
        stamps, known = (self.scores[name].to_pylist() for name in ("stamp", "content"))
        contents.update(pair for pair in zip(stamps, known, strict=True) if pair[0])

        self.stored_ids = {entry.clip for _, entry in store.entries()}
        self.clips = [ClipState(clip, stamp_of(clip)) for clip in clips]
        ids = self.stored_ids.union(known_ids)
        self.identify([clip for clip in self.clips if clip.spec.id in ids or not clip.spec.source])
        tables, statuses = (self.scores[name].to_pylist() for name in ("tables", "status"))
        for clip in self.clips:
            row = self._find_score(clip, rows)
            if row is not None and all(
                store.holds(table, clip.cache_key(table)) for table in tables[row].split()
            ):
                clip.row, clip.status = row, statuses[row]

    def _find_score(self, clip: ClipState, rows: Mapping[CacheKey, int]) -> int | None:
        """Also gives the clip the keys under which its score stands."""
        if (row := rows.get(clip.cache_key("scores"))) is not None or clip.keys is None:
            return row
        for keys in self._key_builder.other_keys(clip.spec, clip.keys):
            if (row := rows.get(CacheKey(clip.spec.id, keys.score))) is not None:
                clip.keys = keys
                break
        return row

    def identify(self, clips: Sequence[ClipState]) -> None:
        """Gives them their content and keys."""
        hash_contents(clips, self._contents)
        for clip in clips:
            assert clip.content
            clip.keys = self._key_builder.keys(clip.spec, clip.content)

    @property
    def is_complete(self) -> bool:
        return all(clip.row is not None for clip in self.clips)

    @cached_property
    def by_id(self) -> Mapping[str, ClipState]:
        return {clip.spec.id: clip for clip in self.clips}

    def is_stale(self, table: str, entry: CacheKey) -> bool:
        """Whether it is of other settings, of other content, or of no clip of the call."""
        clip = self.by_id.get(entry.clip)
        return clip is None or (clip.keys is not None and entry != clip.cache_key(table))


def hash_contents(clips: Sequence[ClipState], contents: dict[str, str]) -> None:
    """Hashes those whose stamps are not in `contents`, and adds them to it."""
    for clip in clips:
        clip.content = clip.content or (clip.spec.source and contents.get(clip.stamp.text))
    unknown = [clip for clip in clips if not clip.content]
    with ThreadPoolExecutor(_HASHING_THREADS) as threads:
        digests = threads.map(content_of, (clip.spec for clip in unknown))
        for clip, content in zip(unknown, digests, strict=True):
            clip.content = content
            if stamp := stamp_to_store(clip.stamp, content):
                contents[stamp] = content
