"""The baselines behind the adapters' interfaces. They read a request's data, not its prompt."""

import io
import json
from pathlib import Path

import numpy as np

from ...settings import TrafficSettings
from ..adapters.interfaces import Request
from ..cast import Cast
from ..marking import as_png, from_png
from ..records.experiment import Model
from ..records.scenario import Scenario
from ..records.topology import Topology
from ..site import Site
from .rules import labels_by_rule, program_by_rule


def _cast(request: Request) -> Cast:
    scenario, topology = (request.data[name] for name in ("scenario", "topology"))
    site = Site(Topology.model_validate(topology))
    return Cast(Scenario.model_validate(scenario), site, TrafficSettings(), Path())


class Baseline:
    takes_seed = True

    def __init__(self, _: Model) -> None:
        pass

    def answer(self, request: Request) -> str:
        if sample := request.data.get("sample"):
            return json.dumps(
                {"labels": labels_by_rule(sample["class"], np.array(sample["history"]))}
            )
        return json.dumps({"program": program_by_rule(_cast(request))})

    def edit(self, request: Request) -> bytes:
        from .editing import edited

        return as_png(edited(_cast(request), from_png(request.image)))

    def submit(self, request: Request) -> bytes:
        from ...io.encoding import write_video
        from .moving import FPS, frames_of

        frames = frames_of(
            _cast(request),
            from_png(request.image),
            request.data["conditions"]["groups"],
            request.seed,
        )
        write_video(file := io.BytesIO(), frames, FPS, request.size)
        return file.getvalue()
