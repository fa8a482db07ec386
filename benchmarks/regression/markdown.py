"""A comparison as Markdown for a pull request."""

from collections import Counter

from .decision import MAX_SLOWDOWN, MIN_CHANGE, REGRESSIONS, Verdict
from .provenance import commit_label, machine_title

UNCHECKED = (Verdict.NOISY, Verdict.NOT_RUN)


def _number(value):
    return "" if value is None else f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def _verdict(row):
    return f"**{row.verdict}**" if row.verdict in REGRESSIONS + UNCHECKED else row.verdict


def _table(header, lines):
    rule = ["---", *["--:"] * (len(header) - 2), "---"]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *lines))


def _speed_cells(row):
    change = ["", "", ""]
    if ratio := row.ratio:
        interval = f"{ratio.low - 1:+.1%} to {ratio.high - 1:+.1%}"
        change = [f"{ratio.estimate - 1:+.1%}", interval, str(row.rounds)]
    return [row.name, _number(row.base), _number(row.tree), *change, _verdict(row)]


def _accuracy_cells(row):
    name = f"{row.name}, {row.unit}".removesuffix(", ")
    allowed = f"{'+' if row.better == 'lower' else '−'}{row.tolerance:g}"
    return [name, _number(row.base), _number(row.tree), allowed, _verdict(row)]


def _notes(rows):
    """An error's text goes in a code span, where it cannot be taken for markup."""
    names = {}
    for row in rows:
        if row.note:
            names.setdefault(" ".join(row.note.replace("`", "'").split()), []).append(row.name)
    return "\n".join(f"- {'; '.join(group)}: `{note}`" for note, group in names.items())


def headline(rows):
    counts = Counter(row.verdict for row in rows)
    regressions, unchecked = (
        ", ".join(f"{counts[name]} {name.lower()}" for name in verdicts if counts[name])
        for verdicts in (REGRESSIONS, UNCHECKED)
    )
    if regressions:
        return f"Regression: {regressions}" + f"; {unchecked}" * bool(unchecked)
    return f"No regression found, but {unchecked}" if unchecked else "No regression"


def report(record, speed, accuracy):
    parts = [
        f"## {headline(speed + accuracy)}",
        f"`{commit_label(vars(record))}`{' (with uncommitted changes)' * record.dirty} against "
        f"`{record.base[:7]}`, on {machine_title(record.machine)}.",
    ]
    if speed:
        header = ["Workload", "Base, ms", "Tree, ms", "Change", "Interval", "Rounds", "Verdict"]
        parts += [
            _table(header, map(_speed_cells, speed)),
            f"The change is from paired samples, "
            f"and one under {MIN_CHANGE - 1:.0%} is not reported. "
            f'"{Verdict.SAME}" rules out a slowdown of {MAX_SLOWDOWN - 1:.0%}; '
            f'"{Verdict.NOISY}" does not.',
            _notes(speed),
        ]
    if accuracy:
        header = ["Accuracy", "Base", "Tree", "Allowed", "Verdict"]
        parts += [_table(header, map(_accuracy_cells, accuracy)), _notes(accuracy)]
    return "\n\n".join(filter(None, parts))
