"""One line of a comparison."""

from dataclasses import dataclass

from .decision import Ratio, Verdict


@dataclass(frozen=True)
class Row:
    name: str
    verdict: Verdict
    base: float | None = None
    tree: float | None = None
    unit: str = "ms"
    better: str = "lower"
    tolerance: float | None = None
    ratio: Ratio | None = None
    rounds: int | None = None
    note: str = ""


def without_comparison(errors):
    """The verdict and the note of a row that a side could not run. `errors` is by side."""
    if "tree" not in errors:
        return {"verdict": Verdict.NEW, "note": f"the base gives {errors['base']}"}
    # Where the base lacks a feature, its error must not excuse another one in this tree.
    if errors.get("base") != errors["tree"]:
        return {"verdict": Verdict.FAILED, "note": errors["tree"]}
    return {"verdict": Verdict.NOT_RUN, "note": f"both give {errors['tree']}"}
