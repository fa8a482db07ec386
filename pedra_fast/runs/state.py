"""Which of a call's clips a run has results for."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from ..pipeline.clip import ClipSpec
from .fingerprint import Stamp, content_of, stamp_of, stamp_to_store
from .keys import KeyBuilder, Keys
from .store.arrow import Table, of_values
from .store.parquet import CacheKey, ParquetPart
from .store.schema import TABLES
from .store.store import Store

_HASHING_THREADS = 4


@dataclass(slots=True)
class ClipState:
    """One clip's. Its content is not looked at unless the run has something under its id."""

    subject: ClipSpec
    stamp: Stamp
    content: str | None = None
    keys: Keys | None = None
    row: int | None = None  # of its score, if all its results are stored
    has_failed: bool = False


class RunState:
    def __init__(
        self,
        store: Store,
        subjects: Sequence[ClipSpec],
        recipe: KeyBuilder,
        contents: dict[str, str],
        known_ids: Iterable[str],
    ) -> None:
        """`contents` are those known by their stamps, and gains the ones that are found here.
        `known_ids` are of clips that the run holds, perhaps under other ids."""
        self._recipe, self._contents = recipe, contents
        self.files = store.files()
        self.scores, rows = all_scores(store)
        store.refresh()
        stamps, known = (self.scores[name].to_pylist() for name in ("stamp", "content"))
        contents.update(pair for pair in zip(stamps, known, strict=True) if pair[0])

        self.stored_ids = {entry.clip for _, entry in store.entries()}
        self.standings = [ClipState(subject, stamp_of(subject)) for subject in subjects]
        ids = self.stored_ids.union(known_ids)
        self.identify([s for s in self.standings if s.subject.id in ids or not s.subject.source])
        tables, statuses = (self.scores[name].to_pylist() for name in ("tables", "status"))
        for own in self.standings:
            row = rows.get(entry_of(own, "scores"))
            for keys in (
                recipe.other_keys(own.subject, own.keys) if row is None and own.keys else ()
            ):
                if (row := rows.get(CacheKey(own.subject.id, keys.score))) is not None:
                    own.keys = keys
                    break
            if row is not None and all(
                store.holds(t, entry_of(own, t)) for t in tables[row].split()
            ):
                own.row, own.has_failed = row, statuses[row] == "failed"

    def identify(self, standings: Sequence[ClipState]) -> None:
        """Gives them their content and keys."""
        find_contents(standings, self._contents)
        for own in standings:
            assert own.content
            own.keys = self._recipe.keys(own.subject, own.content)

    @property
    def is_complete(self) -> bool:
        return all(own.row is not None for own in self.standings)

    @cached_property
    def by_id(self) -> Mapping[str, ClipState]:
        return {own.subject.id: own for own in self.standings}

    def is_stale(self, table: str, entry: CacheKey) -> bool:
        """Whether it is of other settings, of other content, or of no clip of the call."""
        own = self.by_id.get(entry.clip)
        return own is None or (own.keys is not None and entry != entry_of(own, table))


def find_contents(standings: Sequence[ClipState], contents: dict[str, str]) -> None:
    """Hashes those whose stamps are not in `contents`, and adds them to it."""
    unknown = []
    for standing in standings:
        known = standing.subject.source and contents.get(standing.stamp.text)
        standing.content = standing.content or known
        unknown += [standing] * (not standing.content)
    with ThreadPoolExecutor(_HASHING_THREADS) as threads:
        found = threads.map(content_of, (standing.subject for standing in unknown))
        for standing, content in zip(unknown, found, strict=True):
            standing.content = content
            if stamp := stamp_to_store(standing.stamp, content):
                contents[stamp] = content


def all_scores(store: Store) -> tuple[Table, dict[CacheKey, int]]:
    """The table `scores`, and each entry's row in it. Of two copies the last counts."""
    shelf = store.shelves["scores"]
    parts = shelf.read_all(ParquetPart.read)
    entries = (entry for name in parts for entry in shelf.parts[name].entries)
    return _joined(list(parts.values())), {entry: row for row, entry in enumerate(entries)}


def entry_of(standing: ClipState, table: str) -> CacheKey:
    return CacheKey(standing.subject.id, getattr(standing.keys, TABLES[table].stage, ""))


def _joined(parts: list[Table]) -> Table:
    columns = TABLES["scores"].columns
    nothing = pa.Table.from_arrays(
        [of_values([], kind) for kind in columns.values()], list(columns)
    )
    return pa.concat_tables(parts) if parts else nothing
