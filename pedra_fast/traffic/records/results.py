"""Records of results: executions, scores, the relations between outputs, and human ratings."""

from collections.abc import Collection, Iterable
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import Field, model_validator

from .base import Checksum, File, Name, Record, Seconds, Size, StrictModel, Word

Outcome = Literal["pass", "fail", "undecided", "not_applicable"]
Predicate = Literal["initial", "behavior", "relation", "preservation"]
Variant = Literal["direct", "anchor", "program", "binding", "full"]
Component = Literal["program", "anchor"]
Repairable = Literal[
    "reappearance", "route_drift", "scale_or_heading", "non_target_motion", "hallucination"
]
Label = Literal[Repairable, "coupled", "unclassified"]
PREDICATES: tuple[Predicate, ...] = get_args(Predicate)
NOT_APPLICABLE: Outcome = "not_applicable"  # there was nothing to check
VARIANTS: tuple[Variant, ...] = get_args(Variant)
REPAIRABLE: tuple[Repairable, ...] = get_args(Repairable)
SINGLE_ACTOR_RULES = ("route_drift", "non_target_motion")
ORACLES: tuple[tuple[Component, ...], ...] = (("program",), ("anchor",), ("anchor", "program"))

V = TypeVar("V", bound=StrictModel)
_Outcome = Annotated[Outcome, Word]
Id = Annotated[str, Field(min_length=1, max_length=2000)]
Repeat = Annotated[int, Field(ge=0, le=10**6)]

QUESTIONS: dict[str, tuple[str, ...]] = {
    "generator": PREDICATES,
    "editor": ("completion", "geometry", "preservation"),
}


def slot_id(model: str, variant: str, scenario: str, repeat: object, *others: str) -> str:
    """An output's id: model/variant/scenario/repeat, followed by `others`."""
    parts = (str(part).replace("%", "%25").replace("/", "%2F") for part in (model, scenario))
    return "/".join([next(parts), variant, next(parts), str(repeat), *others])


def conjunction(outcomes: Iterable[Outcome | None]) -> Outcome:
    """Three-valued AND, which ignores outcomes that are not applicable."""
    given = set(outcomes)
    return "fail" if "fail" in given else "undecided" if "undecided" in given else "pass"


def _consensus(verdicts: Collection[V]) -> V | None:
    """The raters' common verdict. Where they disagree it is undecided, until it is adjudicated."""
    if not verdicts:
        return None
    kind, fields = type(next(iter(verdicts))), {}
    for name in kind.model_fields.keys() - {"success"}:
        given = {getattr(verdict, name) for verdict in verdicts} - {None}
        differ = None if name == "hallucination" else "undecided"
        fields[name] = differ if len(given) > 1 else next(iter(given), None)
    return kind.model_validate(fields)


class Execution(Record):
    """One call. What a provider does not expose is null."""

    record: Literal["execution"] = "execution"
    id: Id
    stage: Annotated[Literal["reasoner", "editor", "generator"], Word] = "generator"
    scenario: Name
    intervention: Annotated[Literal["removal", "insertion"], Word] | None = None
    model: Name
    variant: Annotated[Variant, Word] = "full"
    repeat: Repeat = 1
    status: Annotated[Literal["ok", "failed"], Word] = "ok"
    error_code: Name | None = None
    provider: Name | None = None
    model_identifier: Name | None = None
    call: Name | None = Field(default=None, description="The digest of its request.")
    adapter_version: Name | None = None
    accessed: Name | None = Field(default=None, description="A date, or a date and a time.")
    input_size: Size | None = None
    references: list[Name] | None = Field(default=None, description="The images given, in order.")
    requested_size: Size | None = None
    requested_seconds: Seconds | None = None
    seed: int | None = None
    prompt_sha256: Checksum | None = None
    retries: Repeat | None = None
    latency: Seconds | None = None
    size: Size | None = None
    anchor: File | None = Field(default=None, description="The edited image that it was given.")
    output: File | None = None
    tracks: File | None = Field(default=None, description="Boxes that stood in for the detector's.")


class Relation(Record):
    record: Literal["relation"] = "relation"
    id: Id
    factual_partner: Id | None = None
    repeat: Repeat = 1
    substituted: list[Annotated[Component, Word]] = Field(
        default=[], description="The components replaced by audited ones."
    )
    parent: Id | None = Field(default=None, description="The first pass that this repairs.")
    rule: Annotated[Repairable, Word] | None = None

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if (self.parent is None) != (self.rule is None):
            raise ValueError("a repair has both a `parent` and a `rule`; give the other too")
        return self


class Verdict(StrictModel):
    initial: _Outcome
    behavior: _Outcome
    relation: _Outcome
    preservation: _Outcome
    success: _Outcome | None = Field(
        default=None, description="Their conjunction. It is filled in."
    )
    identity: _Outcome | None = None
    route: _Outcome | None = Field(default=None, description="The default is `behavior`.")
    interaction: _Outcome | None = Field(default=None, description="The default is `relation`.")
    hallucination: bool | None = None

    @model_validator(mode="after")
    def _fill_success(self) -> Self:
        outcomes = {getattr(self, name) for name in PREDICATES}
        success = "undecided" if outcomes == {NOT_APPLICABLE} else conjunction(outcomes)
        if self.success not in (None, success):
            raise ValueError(f"success is {self.success}, but the predicates give {success}")
        self.__dict__["success"] = success
        return self


class Finding(StrictModel):
    """Evidence against a predicate."""

    predicate: Predicate
    outcome: Literal["fail", "undecided"]
    cause: Name
    actor: Id | None = None
    start: Seconds
    end: Seconds
    message: str


class Repair(StrictModel):
    rule: Repairable
    actor: Id | None = None
    response: str


class Passage(StrictModel):
    actor: Name
    zone: Name
    entry: Seconds | None = Field(description="Null if it never enters.")
    wait: Seconds


class Response(StrictModel):
    """What a pair of branches is compared by."""

    target: Name
    affected: Name
    zone: Name


class Score(Record):
    record: Literal["score"] = "score"
    id: Id
    automatic: Verdict | None = Field(
        default=None, description="Proposed by software, not by people."
    )
    findings: list[Finding] = []
    not_applicable: list[Name] = Field(
        default=[], description="Of a failed call: the rates for which its scenario has no check."
    )
    dominant: Label | None = None
    secondary: list[Label] = []
    repair: Repair | None = None
    flicker: float | None = Field(default=None, description="It never changes a predicate.")
    diagnostics: dict[str, Any] = {}
    passages: list[Passage] = []
    response: Response | None = None
    seconds: Seconds | None = None
    paths: dict[str, list[tuple[float, float]]] = Field(
        default={}, description="Foot points, for overlays."
    )
    raters: dict[Name, Verdict] = {}
    adjudicated: Verdict | None = None
    software: Name | None = None
    settings: Name | None = Field(default=None, description="A digest of the verifier's settings.")
    scenario: Name | None = Field(default=None, description="A digest of it and its topology.")

    @property
    def human_verdict(self) -> Verdict | None:
        return self.adjudicated or _consensus(self.raters.values())


class EditVerdict(StrictModel):
    completion: _Outcome
    geometry: _Outcome | None = Field(default=None, description="Of an insertion.")
    preservation: _Outcome


class EditScore(Record):
    record: Literal["edit_score"] = "edit_score"
    id: Id
    automatic: EditVerdict | None = Field(
        default=None, description="Proposed by software, not by people."
    )
    findings: list[Finding] = []
    lpips: float | None = Field(default=None, description="Outside the mask.")
    dssim: float | None = Field(default=None, description="Outside the mask: (1 − SSIM) / 2.")
    diagnostics: dict[str, Any] = {}
    raters: dict[Name, EditVerdict] = {}
    adjudicated: EditVerdict | None = None
    software: Name | None = None
    settings: Name | None = None
    scenario: Name | None = None

    @property
    def human_verdict(self) -> EditVerdict | None:
        return self.adjudicated or _consensus(self.raters.values())


class Alias(Record):
    """An output's blind name. It stays in the folder of results, which raters do not get."""

    record: Literal["alias"] = "alias"
    id: Name
    output: Id
    sha256: Checksum


class Ratings(Record):
    record: Literal["ratings"] = "ratings"
    rater: Name
    is_adjudication: bool = False
    ratings: dict[Name, dict[Name, Literal["pass", "fail"]]] = Field(
        description="By blind name, the answer to each question."
    )


def repair_option(rule: str, actor: str | None) -> str:
    """The value of `compile --repair` for a rule."""
    return f"{rule}:{actor}" if rule in SINGLE_ACTOR_RULES else rule
