"""Which of a call's clips a run has results for."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from ..pipeline.subject import Subject
from .arrow import Table, of_values
from .fingerprint import Stamp, content_of, stamp_of, stamp_to_store
from .keys import Keys, Recipe
from .layout import TABLES
from .part import Entry, Part
from .store import Store

_HASHING_THREADS = 4


@dataclass(slots=True)
class Standing:
    """One clip's. Its content is not looked at unless the run has something under its id."""

    subject: Subject
    stamp: Stamp
    content: str | None = None
    keys: Keys | None = None
    row: int | None = None  # of its score, if all its results are stored
    has_failed: bool = False


class Survey:
    def __init__(
        self, store: Store, subjects: Sequence[Subject], recipe: Recipe, contents: dict[str, str]
    ) -> None:
        """`contents` are those known by their stamps, and gains the ones that are found here."""
        self._recipe, self._contents = recipe, contents
        self.files = store.files()
        parts = store.shelves["scores"].read_all(Part.read)
        entries = (e for name in parts for e in store.shelves["scores"].parts[name].entries)
        rows = {entry: row for row, entry in enumerate(entries)}  # the last counts
        self.scores = _joined(list(parts.values()))
        store.refresh()
        stamps, known = (self.scores[name].to_pylist() for name in ("stamp", "content"))
        contents.update(pair for pair in zip(stamps, known, strict=True) if pair[0])

        self.stored_ids = {entry.clip for _, entry in store.entries()}
        self.standings = [Standing(subject, stamp_of(subject)) for subject in subjects]
        self.identify([own for own in self.standings if own.subject.id in self.stored_ids])
        tables, statuses = (self.scores[name].to_pylist() for name in ("tables", "status"))
        for own in self.standings:
            row = rows.get(entry_of(own, "scores"))
            for keys in (
                recipe.other_keys(own.subject, own.keys) if row is None and own.keys else ()
            ):
                if (row := rows.get(Entry(own.subject.id, keys.score))) is not None:
                    own.keys = keys
                    break
            if row is not None and all(
                store.holds(t, entry_of(own, t)) for t in tables[row].split()
            ):
                own.row, own.has_failed = row, statuses[row] == "failed"

    def identify(self, standings: Sequence[Standing]) -> None:
        """Gives them their content and keys."""
        unknown = []
        for own in standings:
            own.content = own.content or (own.subject.source and self._contents.get(own.stamp.text))
            unknown += [own] * (not own.content)
        with ThreadPoolExecutor(_HASHING_THREADS) as threads:
            found = threads.map(content_of, (own.subject for own in unknown))
            for own, content in zip(unknown, found, strict=True):
                own.content = content
                if stamp := stamp_to_store(own.stamp, content):
                    self._contents[stamp] = content
        for own in standings:
            assert own.content
            own.keys = self._recipe.keys(own.subject, own.content)

    @property
    def is_complete(self) -> bool:
        return all(own.row is not None for own in self.standings)

    @cached_property
    def by_id(self) -> Mapping[str, Standing]:
        return {own.subject.id: own for own in self.standings}

    def is_stale(self, table: str, entry: Entry) -> bool:
        """Whether it is of other settings, of other content, or of no clip of the call."""
        own = self.by_id.get(entry.clip)
        return own is None or (own.keys is not None and entry != entry_of(own, table))


def entry_of(standing: Standing, table: str) -> Entry:
    return Entry(standing.subject.id, getattr(standing.keys, TABLES[table].stage, ""))


def _joined(parts: list[Table]) -> Table:
    columns = TABLES["scores"].columns
    nothing = pa.Table.from_arrays(
        [of_values([], kind) for kind in columns.values()], list(columns)
    )
    return pa.concat_tables(parts) if parts else nothing
