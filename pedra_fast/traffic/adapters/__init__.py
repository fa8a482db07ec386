"""Models behind three small interfaces. A provider's SDK is imported only when it is used."""

from importlib import import_module
from pathlib import Path
from typing import Any

from ..records.experiment import Model

STAGES = ("reasoner", "editor", "generator")
# Each adapter's module, and its class for each stage that it serves.
ADAPTERS = {
    "baseline": (".baseline", dict.fromkeys(STAGES, "Baseline")),
    "command": (".command", dict.fromkeys(STAGES, "Command")),
    "openai": (".openai_api", dict.fromkeys(STAGES, "OpenAi")),
    "google": (".google_api", {"reasoner": "Gemini", "editor": "Gemini", "generator": "Veo"}),
    "anthropic": (".anthropic_api", {"reasoner": "Anthropic"}),
    "ark": (".ark_api", {"editor": "Ark", "generator": "Ark"}),
    "dashscope": (".dashscope_api", {"editor": "DashScope"}),
}


def load_adapter(model: Model, stage: str, folder: Path) -> Any:
    """`folder` is the working directory of a command."""
    module, classes = ADAPTERS[model.adapter]
    kind = getattr(import_module(module, __name__), classes[stage])
    return kind(model, folder) if model.adapter == "command" else kind(model)
