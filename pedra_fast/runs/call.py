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
    def __init__(self, names: Names, config: ScoreConfig, run_options: RunOptions) -> None:
        self.clips, self.former_ids, self._clashes = names
        self._config, self._run_options = config, run_options

    @cached_property
    def _locations(self) -> dict[str, Location]:
        real_path, given = real_path_finder(), self._config.sidecars.tracks
        tracks = real_path(str(given)) if given else None
        return {
            clip.id: Location(clip.source and real_path(clip.source), clip.source, tracks)
            for clip in self.clips
        }

    def view(self, run: RunState, options: OptionSet) -> View:
        key = key_of(options)
        return View(
            view_of([_view_row(state, key) for state in run.clips], run.scores),
            {key: options},
            self._locations,
        )

    def others(self, catalog: Catalog) -> set[str]:
        """The run's clips that are no inputs of this call."""
        return catalog.rows.keys() - self.former_ids.values()

    def kept(self, catalog: Catalog, run: RunState, options: OptionSet) -> set[int]:
        """The indices of the clips that have failed or are still to do, and whose stored results
        stay. Only a change of the input itself ends a result that has no successor."""
        if self._run_options.replace:
            return set()
        statuses, contents, keys = map(catalog.column, ("status", "content", "options_key"))
        kept = set()
        for index, state in enumerate(run.clips):
            id = state.spec.id
            row = catalog.rows.get(id, catalog.rows.get(self.former_ids.get(id, "")))
            has_successor = state.row is not None and state.status != "failed"
            if has_successor or row is None or statuses[row] not in RESULTS:
                continue
            read_alike = catalog.option_sets.get(keys[row], {}).get("options") == options["options"]
            if not (read_alike and _has_changed(state, contents[row])):
                kept.add(index)
        return kept

    def opening_notes(
        self, catalog: Catalog, options: OptionSet, incomplete: Collection[str]
    ) -> Iterator[str]:
        """What this call changes in the run."""
        others = self.others(catalog)
        stay = {clip.id for clip in self.clips}
        if self._run_options.prune and (removed := len(others - stay)):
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
        ids = {clip.id for clip in self.clips}.union(self.former_ids.values())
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


def _view_row(state: ClipState, options_key: str) -> ViewRow:
    clip, content = state.spec, state.content
    labels = labels_without_folders(clip.labels)
    stamp = content and stamp_to_store(state.stamp, content)
    is_file = clip.source is not None
    return ViewRow(clip.id, is_file, labels, state.row, content, stamp, state.keys, options_key)


def _has_changed(state: ClipState, stored_content: str) -> bool:
    """A file that cannot be read or found has not, since the fault may pass."""
    clip, content = state.spec, state.content
    is_paired = not any(isinstance(c, Exception) for c in (clip.tracks, clip.reconstruction))
    return content not in (None, stored_content) and is_readable(content or "") and is_paired
