"""Sets a chain up on a folder of results."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from ..adapters import STAGES
from ..folder import MARKER, Folder
from ..storing import require_rated_tasks_unchanged
from ..verifying import Verifier
from .calls import CallStore
from .dispatch import Dispatcher
from .experiment import Setup
from .running import Chain


def launch(
    experiment: Path,
    out: Path,
    verifier: Verifier,
    *,
    is_dry: bool,
    retry_failed: bool,
    replace: bool,
) -> dict[str, Any]:
    """A dry run writes nothing."""
    setup = Setup(experiment, verifier.plan.settings.traffic)
    dispatcher_of = partial(
        Dispatcher, CallStore(out), experiment.parent, verifier.progress, retry_failed=retry_failed
    )
    dispatcher = dispatcher_of(is_dry=is_dry)
    if not is_dry:
        own = setup.experiment
        for stage in STAGES:
            dispatcher.prepare(stage, setup.models(stage))
        verifier.prepare(detects=bool(setup.casts and (own.editors or own.generators)))
    folder = Folder(out, may_be_new=True) if not is_dry or (out / MARKER).exists() else None
    with folder.running() if folder and not is_dry else nullcontext():
        if folder and not replace:
            require_rated_tasks_unchanged(folder, setup.casts)
        verify = partial(verifier.verify, out=out)
        if not is_dry:
            ahead = Chain(setup, dispatcher_of(is_dry=True), folder, verify, replace=replace)
            ahead.require_free_slots()
        return Chain(setup, dispatcher, folder, verify, replace=replace).run()
