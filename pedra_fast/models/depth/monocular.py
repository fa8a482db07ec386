"""A transformers checkpoint for metric depth: its torch module, and its processor."""

from inspect import signature
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import transformers

from ...kernels.arrays import NDArray
from ..pretrained import load_model, load_processor
from ..runtimes.base import NamedArrays


class MonocularNetwork(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, has_lens = model, getattr(model.config, "use_fov_model", False)
        self.outputs = ("predicted_depth", "field_of_view") if has_lens else ("predicted_depth",)

    def forward(self, pixels: Any) -> tuple[Any, ...]:
        answer = self.model(pixel_values=pixels.to(self.model.dtype))
        return tuple(answer[name].float() for name in self.outputs)


def load_monocular(checkpoint: Path) -> MonocularNetwork:
    model = load_model(transformers.AutoModelForDepthEstimation, checkpoint, "depth")
    network = MonocularNetwork(model)
    network.eval()
    return network


class Processor:
    """Each family resizes, pads and decodes in its own way, so its own code does that."""

    def __init__(self, checkpoint: Path) -> None:
        self._own = load_processor(checkpoint)
        self._decode = self._own.post_process_depth_estimation
        self._removes_padding = "source_sizes" in signature(self._decode).parameters

    def pixels(self, image: NDArray) -> NDArray:
        """[1, 3, height, width]"""
        picture = torch.from_numpy(image.transpose(2, 0, 1).copy())
        batch = self._own(images=picture, input_data_format="channels_first", return_tensors="pt")
        return np.ascontiguousarray(batch["pixel_values"].numpy(), np.float32)

    def metres(
        self, answer: NamedArrays, source: tuple[int, int], size: tuple[int, int]
    ) -> NDArray:
        """From a picture of size `source`. Without a target, Depth Pro's would not be metres."""
        outputs = SimpleNamespace(**{name: torch.from_numpy(a) for name, a in answer.items()})
        padding = {"source_sizes": [source[::-1]]} if self._removes_padding else {}
        [result] = self._decode(outputs, target_sizes=[size[::-1]], **padding)
        return np.asarray(result["predicted_depth"].numpy(), np.float32).reshape(size[::-1])
