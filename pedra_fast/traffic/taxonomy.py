"""The paper's table 18: failures, and the one repair that each permits."""

from collections.abc import Sequence

from .records.results import REPAIRABLE, Finding, Label, Repair, Repairable

_LABELS: dict[str, Repairable] = {
    "returns": "reappearance",
    "duplicate": "reappearance",
    "wrong_exit": "route_drift",
    "route_drift": "route_drift",
    "wrong_way": "route_drift",
    "wrong_scale": "scale_or_heading",
    "wrong_heading": "scale_or_heading",
    "wrong_place": "scale_or_heading",
    "bystander_moves": "non_target_motion",
    "bystander_stops": "non_target_motion",
    "bystander_off_road": "non_target_motion",
    "bystander_reverses": "non_target_motion",
    "extra_actor": "hallucination",
}
OF_ONE_ACTOR = ("route_drift", "non_target_motion")
RESPONSES: dict[Repairable, str] = {
    "reappearance": "Insist that what is gone stays gone, and on the number of actors.",
    "route_drift": "Narrow the corridor, and show one more anchor.",
    "scale_or_heading": "Restate the heading, the scale and the contact with the road.",
    "non_target_motion": "Insist that this actor keeps its state.",
    "hallucination": "Forbid new actors, and bound their number.",
}


def label_of(finding: Finding) -> Label:
    return _LABELS.get(finding.cause, "unclassified")


def classify(findings: Sequence[Finding]) -> tuple[Label | None, list[Label], Repair | None]:
    """The dominant label, the secondary ones, and the repair."""
    failures = sorted((own for own in findings if own.outcome == "fail"), key=lambda f: f.start)
    if not failures:
        return None, [], None
    # Of those in one predicate, the first that the table has.
    failures.sort(key=lambda own: label_of(own) == "unclassified")
    labels = [*dict.fromkeys(map(label_of, failures))]
    # One cause that shows in two predicates is still one failure.
    if min(len({own.cause for own in failures}), len({own.predicate for own in failures})) > 1:
        return "coupled", labels, None
    rule = next((rule for rule in REPAIRABLE if rule == labels[0]), None)
    repair = rule and Repair(rule=rule, actor=failures[0].actor, response=RESPONSES[rule])
    return labels[0], labels[1:], repair


def as_option(rule: str, actor: str | None) -> str:
    """As `compile --repair` takes it."""
    return f"{rule}:{actor}" if rule in OF_ONE_ACTOR else rule
