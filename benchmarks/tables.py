"""Where the accuracy figures go: into printed tables, and into the run's saved results."""

from regression.records import Figure

FIGURES = []


def keep(name, value, unit, better="lower", *, peer=False):
    FIGURES.append(Figure(name.replace("`", ""), float(value), unit, better, peer))


def print_table(header, rows):
    print(f"\n| {' | '.join(header)} |\n|---{'|--:' * (len(header) - 1)}|")
    for row in rows:
        cells = ("" if c is None else c if isinstance(c, str) else f"{c:.2f}" for c in row)
        print(f"| {' | '.join(cells)} |", flush=True)
