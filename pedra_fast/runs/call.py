"""One call's clips in a run: their rows, and the stored results that those may not replace."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property

from ..pipeline.config import ScoreConfig
from .catalog import Catalog
from .fingerprint import is_readable, stamp_to_store
from .naming import Names
from .options import RunOptions
from .record import OptionSet, changes, key_of
from .redact import labels_without_folders
from .state import ClipState, RunState
from .store.locations import Location, real_path_finder
from .store.view import RESULTS, View, ViewRow, view_of


class CallClips:
    def __init__(self, names: Names, plan: ScoreConfig, spread: RunOptions) -> None:
        self.subjects, self.former_ids, self._clashes = names
        self._plan, self._spread = plan, spread

    @cached_property
    def _locations(self) -> dict[str, Location]:
        real_path, given = real_path_finder(), self._plan.companions.tracks
        tracks = real_path(str(given)) if given else None
        return {
            each.id: Location(each.source and real_path(each.source), each.source, tracks)
            for each in self.subjects
        }

    def view(self, survey: RunState, options: OptionSet) -> View:
        key = key_of(options)
        return View(
            view_of([_view_row(standing, key) for standing in survey.standings], survey.scores),
            {key: options},
            self._locations,
        )

    def others(self, catalog: Catalog) -> set[str]:
        """The run's clips that are no inputs of this call."""
        return catalog.rows.keys() - self.former_ids.values()

    def kept(self, catalog: Catalog, survey: RunState, options: OptionSet) -> set[int]:
        """The places of the clips that have failed or are still to do, and whose stored results
        stay. Only a change of the input itself ends a result that has no successor."""
        if self._spread.replace:
            return set()
        statuses, contents, keys = map(catalog.column, ("status", "content", "options_key"))
        kept = set()
        for place, standing in enumerate(survey.standings):
            id = standing.subject.id
            row = catalog.rows.get(id, catalog.rows.get(self.former_ids.get(id, "")))
            has_successor = standing.row is not None and not standing.has_failed
            if has_successor or row is None or statuses[row] not in RESULTS:
                continue
            read_alike = catalog.option_sets.get(keys[row], {}).get("options") == options["options"]
            if not (read_alike and _has_changed(standing, contents[row])):
                kept.add(place)
        return kept

    def opening_notes(
        self, catalog: Catalog, options: OptionSet, incomplete: Collection[str]
    ) -> Iterator[str]:
        """What this call changes in the run."""
        others = self.others(catalog)
        stay = {each.id for each in self.subjects}
        if self._spread.prune and (removed := len(others - stay)):
            yield f"Clips that are removed, since this call lacks them: {removed:,}"
        if replaced := len(others & stay):
            yield f"Clips that are replaced by those of the same names: {replaced:,}"
        if self._clashes:
            yield (
                f"Clips whose names other inputs have in the run: {len(self._clashes):,}; they are "
                f"added under new ones, such as {self._clashes[0]}, unless --replace is given"
            )
        if renamed := [pair for pair in self.former_ids.items() if pair[0] != pair[1]]:
            id, former = renamed[0]
            yield f"Clips that are renamed: {len(renamed):,}, such as {former} to {id}"
        if lost := sum(id not in others for id in incomplete):
            yield f"Clips whose rows are missing or damaged, and are made again: {lost:,}"
        for key, clips in Counter(catalog.column("options_key")).items():
            before = catalog.option_sets.get(key, options)
            if clauses := "; ".join(clause for _, clause in changes(before, options)):
                yield f"Options differ from those of {clips:,} of the run's clips: {clauses}"

    def closing_notes(
        self, catalog: Catalog, failures: int, incomplete: Collection[str]
    ) -> Iterator[str]:
        """What is left for the user to settle."""
        if failures:
            yield (
                f"Clips that failed in this call, and keep their stored results: {failures:,}; "
                "--replace stores the failures instead"
            )
        ids = {each.id for each in self.subjects}.union(self.former_ids.values())
        if lost := [id for id in incomplete if id not in ids and id in catalog.rows]:
            yield (
                f"Other clips whose rows are missing or damaged: {len(lost):,}, such as {lost[0]}; "
                "score their inputs again, or remove them with --prune"
            )
        if setting := catalog.view.conflict():
            yield (
                f"The run's clips differ in {setting}; score all of them with the same settings "
                "before you compare it"
            )


def _view_row(standing: ClipState, options_key: str) -> ViewRow:
    subject, content = standing.subject, standing.content
    labels = labels_without_folders(subject.labels)
    stamp = content and stamp_to_store(standing.stamp, content)
    is_file = subject.source is not None
    return ViewRow(
        subject.id, is_file, labels, standing.row, content, stamp, standing.keys, options_key
    )


def _has_changed(standing: ClipState, stored_content: str) -> bool:
    """A file that cannot be read or found has not, since the fault may pass."""
    subject, content = standing.subject, standing.content
    is_paired = not any(isinstance(c, Exception) for c in (subject.tracks, subject.reconstruction))
    return content not in (None, stored_content) and is_readable(content or "") and is_paired
