"""Prints accuracy figures as Markdown tables, and collects them for the saved results."""

from regression.records import Measurement

FIGURES = []


def keep(name, value, unit, better="lower", *, peer=False):
    """Adds a figure to the run's saved results."""
    FIGURES.append(Measurement(name.replace("`", ""), float(value), unit, better, peer))


def print_table(header, rows):
    print(f"\n| {' | '.join(header)} |\n|---{'|--:' * (len(header) - 1)}|")
    for row in rows:
        cells = ("" if c is None else c if isinstance(c, str) else f"{c:.2f}" for c in row)
        print(f"| {' | '.join(cells)} |", flush=True)
