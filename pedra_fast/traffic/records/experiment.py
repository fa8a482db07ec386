"""Which models to run on which scenarios."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from .base import Name, Record, Size, StrictModel, Word
from .results import Variant

Adapter = Literal["baseline", "command", "openai", "google", "anthropic", "ark", "dashscope"]
BASELINE = "baseline"

_Path = Annotated[str, Field(min_length=1, max_length=4096, pattern="^[^\x00]*$")]
_SECRET = re.compile("api.?key|secret|password|authorization|access.?token", re.IGNORECASE)


def parse_size(given: Any) -> Any:
    return re.split(r"\s*[x×X]\s*", given) if isinstance(given, str) else given


class Model(StrictModel):
    adapter: Annotated[Adapter, Word] = Field(description="How the model is called.")
    model: Name | None = Field(default=None, description="The provider's identifier.")
    name: Name | None = Field(
        default=None, description="Its label in tables. The default is `model`."
    )
    command: list[_Path] | None = Field(
        default=None,
        min_length=1,
        description="A program and its arguments, with placeholders. No shell is used.",
    )
    base_url: Annotated[str, Field(pattern=r"^https?://[^@\s?]+$")] | None = Field(
        default=None, description="Another server. Without `key_env`, it is sent no key."
    )
    key_env: Annotated[str, Field(pattern=r"^[A-Za-z_]\w{0,63}$")] | None = Field(
        default=None, description="The name of the environment variable that has the key."
    )
    size: Annotated[Size, BeforeValidator(parse_size)] | None = Field(
        default=None, description="Such as 1280x720. Any other output size is a failed call."
    )
    images: Literal[1, 2] = Field(
        default=1, description="2 gives a command the plain frame, then the marked one."
    )
    options: dict[str, Any] = Field(
        default={}, description="More arguments for the provider's SDK."
    )
    timeout: float = Field(default=1800, gt=0, le=1e6, description="Seconds per request or job.")
    retries: int = Field(
        default=4, ge=0, le=20, description="Further attempts after a transient failure."
    )
    pause: float = Field(
        default=5, gt=0, le=600, description="Seconds between polls, and the first back-off."
    )
    concurrency: int | None = Field(
        default=None,
        ge=1,
        le=64,
        description="Calls at once. The default is 4, or 1 for a local model.",
    )

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if (self.adapter == "command") != (self.command is not None):
            raise ValueError('`command` and adapter = "command" go together; give both')
        if self.adapter == "command" and not (self.name or self.model):
            raise ValueError("has no `name`; add one")
        if self.is_hosted and not self.model:
            raise ValueError("has no `model`; add the provider's identifier")
        if self.images > 1 and self.adapter != "command":
            raise ValueError("only a command takes two `images`; leave that out")
        if _SECRET.search(repr([*self.options])):
            raise ValueError("`options` must hold no key; put it in the environment")
        return self

    @property
    def is_hosted(self) -> bool:
        return self.adapter not in (BASELINE, "command")

    @property
    def label(self) -> str:
        name = self.name or self.model or BASELINE
        return name if self.adapter != BASELINE or BASELINE in name else f"{BASELINE}-{name}"


_Models = Annotated[list[Model], Field(max_length=100)]


class Experiment(Record):
    record: Literal["experiment"] = "experiment"
    scenarios: list[_Path] = Field(
        default=[], max_length=10_000, description="Files or globs, relative to this file."
    )
    repeats: int = Field(
        default=3,
        ge=1,
        le=100,
        description="Per video. The repeat is the model's seed, if it takes one.",
    )
    edit_repeats: int = Field(default=2, ge=1, le=100, description="Per edit.")
    variants: list[Annotated[Variant, Word]] = Field(
        default=["full"],
        min_length=1,
        description="The ablation. Factual scenarios run only `full`.",
    )
    oracles: bool = Field(
        default=False,
        description="Also run with the scenario's program, its `intervention.anchor`, and both.",
    )
    repair: bool = Field(default=True, description="One more call per repairable failure.")
    samples: _Path | None = Field(default=None, description="Behaviour samples for every reasoner.")
    topology: _Path | None = Field(default=None, description="The samples' site.")
    clips: _Path | None = Field(
        default=None,
        description="A folder of videos named like the samples' track files. Three frames are "
        "shown.",
    )
    reasoners: _Models = Field(default=[], description="The first writes the generators' programs.")
    editors: _Models = Field(default=[], description="The first makes the generators' anchors.")
    generators: _Models = Field(default=[], description="The video models.")
