"""The file that `pedra reference` writes. It holds figures, and no rows."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ..errors import InputError, UsageError
from ..io.output import write_atomically
from ..io.text import read_text
from ..metrics.trajectories import DENSITY_EDGES, EDGES, GRADED
from ..settings import MetricSettings
from .categories import DENSITIES

# What trajectories give. The other metrics need pixels.
MEASURED = (*GRADED, "stationary", "collision")
# What the reward holds against real windows.
JUDGED = (
    "walking_speed",
    "stationary",
    "acceleration",
    "collision",
    "nearest_neighbor",
    "dropped_tracks",
)
SHORTEST, LONGEST = 1, 600  # of a window, in seconds

_LARGEST_FILE = 64 << 20

_Amount: TypeAlias = Annotated[float, Field(ge=0, le=1e30)]
_Count: TypeAlias = Annotated[int, Field(ge=0, le=2**53)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Tally(_Part):
    """One data set's windows of one length and density, pooled."""

    windows: Annotated[_Count, Field(ge=1)]
    totals: dict[str, tuple[_Amount, _Count]]  # sums and sizes
    histograms: dict[str, list[_Count]]
    speeds: list[tuple[_Amount, _Count]]  # by DENSITY_EDGES

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        bins = {name: len(counts) for name, counts in self.histograms.items()}
        if (
            set(self.totals) != set(MEASURED)
            or bins != {name: len(edges) for name, edges in EDGES.items()}
            or len(self.speeds) != len(DENSITY_EDGES)
            or any(sum(self.histograms[name]) != self.totals[name][1] for name in EDGES)
        ):
            raise ValueError("its metrics or bins are not those of this version")
        return self


class Usual(_Part):
    """Where most real windows of one length and density lie."""

    population: Annotated[_Amount, Field(ge=1)]  # their median
    deciles: dict[str, tuple[_Amount, _Amount]]  # the first and the last


class Length(_Part):
    seconds: Annotated[float, Field(ge=SHORTEST, le=LONGEST)]
    tallies: Annotated[dict[str, dict[str, Tally]], Field(min_length=1)]  # by set and density
    usual: Annotated[list[Usual], Field(min_length=1)]  # by rising population
    laboratories: list[str] = []  # the sets that are shown, but are in no range

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not all(own and set(own) <= set(DENSITIES) for own in self.tallies.values()):
            raise ValueError(f"expected each set's figures under {', '.join(DENSITIES)}")
        if not set(self.tallies) - set(self.laboratories):
            raise ValueError("expected a set that is not among the laboratories")
        populations = [own.population for own in self.usual]
        if populations != sorted(populations):
            raise ValueError("expected populations that rise")
        return self


class ReferenceFile(_Part):
    version: Literal[1]
    name: str
    settings: MetricSettings
    credits: dict[str, str]  # by set
    lengths: Annotated[list[Length], Field(min_length=1)]

    def write(self, path: Path) -> None:
        try:
            write_atomically(path, self.model_dump_json() + "\n")
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or "it names no file"
            raise UsageError(f"{path}: cannot be written ({cause}); check --out") from None


def read_shipped() -> ReferenceFile:
    return ReferenceFile.model_validate_json((files(__package__) / "reference.json").read_bytes())


def read_reference_file(path: Path) -> ReferenceFile:
    try:
        return ReferenceFile.model_validate_json(read_text(path, _LARGEST_FILE))
    except OSError as error:
        cause = f"cannot be read ({error.strerror}); check the path"
    except InputError:
        cause = "is no reference file; make one with `pedra reference --out`"
    except ValidationError as error:
        faults = error.errors()
        fault = next((own for own in faults if own["loc"] == ("version",)), faults[0])
        place = ".".join(map(str, fault["loc"]))[:80]
        found = f"{place and place + ': '}{fault['msg'].removeprefix('Value error, ')[:120]}"
        cause = f"is no reference file of version 1 ({found}); make one with `pedra reference`"
    raise UsageError(f"{path}: {cause}", code="bad_reference")
