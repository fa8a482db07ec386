"""Clips that are arrays or tensors in memory, on the host or on a GPU."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data import Frames, Notice
from ..errors import InputError, UsageError, is_out_of_memory
from ..kernels.arrays import Array, NDArray, is_tensor, on_gpu, refuse_autograd
from ..kernels.operands import memory_of
from .footage import check_frame_size
from .video import Frame, frames_at_rate

# A decoder's values overshoot their range a little. A clip is in another range if more than this
# share of them lies further out than this share of the range.
_MOST_STRAYS, _OVERSHOOT = 0.02, 0.25
_USUAL_RANGES = ((0, 1), (-1, 1), (0, 255))
# A call's range is checked on this many frames of each clip, and on about this many of their rows.
_SAMPLED_FRAMES, _SAMPLED_ROWS = 4, 128
# The sample's darkest values, those that make up its shadows, and the same for the bright end.
_QUANTILES = (0.001, _MOST_STRAYS, 1 - _MOST_STRAYS, 0.999)
# As shares of a range: a picture spans more than the first, and has something under the second.
_LEAST_CONTRAST, _DARK = 0.2, 0.4


@dataclass(frozen=True)
class Reel:
    """A clip's analysed frames, with what a `Video` says of its own."""

    pictures: Sequence[Frame]
    duration: float
    notices: tuple[Notice, ...] = ()

    def __len__(self) -> int:
        return len(self.pictures)

    def __iter__(self) -> Iterator[Frame]:
        return iter(self.pictures)

    @property
    def frames(self) -> Frames:
        numbers, times = zip(*((each.number, each.time) for each in self.pictures), strict=True)
        return Frames(number=numbers, time=times)

    def at(self, numbers: Array) -> "Reel":
        wanted = set(numbers.tolist())
        return replace(self, pictures=[each for each in self.pictures if each.number in wanted])


def split_clips(clips: Any) -> list[Array]:
    """The clips of a batch [B, T, 3, H, W], or of a list, in which they may differ in size."""
    listed = isinstance(clips, list | tuple)
    wanted = "[T, 3, H, W] for each clip in the list" if listed else "[B, T, 3, H, W]"
    for array in clips if listed else [clips]:
        shape = [] if getattr(array, "is_nested", False) else list(getattr(array, "shape", ()))
        if len(shape) != 5 - listed or shape[-3] != 3:
            mend = "; for one clip, pass clip[None]" if len(shape) == 4 and not listed else ""
            if 3 in shape[-1:] + shape[-4:-3]:
                mend = "; move the colours between the time and the height"
            found = shape or type(array).__name__
            raise UsageError(f"clips: expected an RGB array {wanted}, got {found}{mend}")
        kind = str(array.dtype).rpartition(".")[2]
        if kind != "uint8" and "float" not in kind:
            raise UsageError(f"clips: expected uint8 or floating values, got {kind}")
        if is_tensor(array):
            refuse_autograd("clips", array)
    return [clips[index] for index in range(len(clips) if listed else clips.shape[0])]


def _on_host(frame: Array) -> Array:
    if is_tensor(frame):
        return frame.cpu()
    memory = memory_of({"clips": frame})
    with memory:
        frame = memory.view("clips", frame)
        return frame if isinstance(frame, np.ndarray) else frame.get()


def _quantiles(frames: Array) -> NDArray | None:
    """None for a clip that `value_range` does not apply to, or that fails in any range."""
    count, _, height, width = frames.shape
    if "float" not in str(frames.dtype) or not count * height * width:
        return None
    step, sample = max(min(height, width) // _SAMPLED_ROWS, 1), []
    for index in np.unique(np.linspace(0, count - 1, _SAMPLED_FRAMES).astype(int)).tolist():
        pixels = _on_host(frames[index])[:, ::step, ::step]
        sample.append(np.array(pixels.double().numpy() if is_tensor(pixels) else pixels, float))
    return np.quantile(sample, _QUANTILES) if np.isfinite(sample).all() else None


def _shares(quantiles: NDArray, bounds: tuple[float, float]) -> NDArray:
    return np.asarray((quantiles - bounds[0]) / (bounds[1] - bounds[0]))


def _is_outside(quantiles: NDArray, bounds: tuple[float, float]) -> bool:
    """Stricter below black: a bright clip from -1 to 1 has few negative values."""
    darkest, dark, bright, brightest = _shares(quantiles, bounds)
    is_below = darkest < -_OVERSHOOT or dark < -_OVERSHOOT / 2
    return bool(is_below or bright > 1 + _OVERSHOOT or brightest > 1 + 2 * _OVERSHOOT)


def _is_picture(quantiles: NDArray, bounds: tuple[float, float]) -> bool:
    darkest, *_, brightest = _shares(quantiles, bounds).clip(0, 1)
    return not _is_outside(quantiles, bounds) and brightest - darkest > _LEAST_CONTRAST


def _contradiction(clips: dict[int, NDArray], given: tuple[float, float]) -> tuple[int, str] | None:
    """A clip that shows `given` to be wrong, and what to pass instead."""
    outside = [place for place, clip in clips.items() if _is_outside(clip, given)]
    for usual in _USUAL_RANGES:
        pictures = [place for place, clip in clips.items() if _is_picture(clip, usual)]
        suspects = [place for place in pictures if place in outside]
        is_narrower = 2 * (usual[1] - usual[0]) <= given[1] - given[0]
        if is_narrower and not any(_is_outside(clip, usual) for clip in clips.values()):
            suspects += [place for place in pictures if _shares(clips[place], usual)[0] < _DARK]
        if suspects:
            return suspects[0], f"value_range={usual}"
    is_all = outside and len(outside) == len(clips)
    return (outside[0], "the values of black and white") if is_all else None


def check_value_range(arrays: Sequence[Array], value_range: tuple[float, float]) -> None:
    """A wrong range spoils every reward of a training run, so it is an error in the call. A blank
    clip, or one that diverged among good ones, is only a bad clip."""
    clips = {i: found for i, found in enumerate(map(_quantiles, arrays)) if found is not None}
    if found := _contradiction(clips, value_range):
        (place, fix), (low, high) = found, value_range
        raise UsageError(
            f"value_range is ({low:g}, {high:g}), but the values of clip #{place} run from about "
            f"{clips[place][0]:.3g} to {clips[place][-1]:.3g}; pass {fix}"
        )


@dataclass(frozen=True)
class TensorClip:
    frames: Array  # [T, 3, H, W]
    fps: float
    value_range: tuple[float, float]  # of floating values

    def read(self, rate: float, device: int | None) -> Reel:
        """Frames on the GPU `device` are converted and kept there, while there is room. That is
        done here, on the caller's stream, which belongs to its thread."""
        count, _, height, width = self.frames.shape
        if not count * height * width:
            raise InputError("has no frames, or no pixels; check its shape", code="empty_file")
        check_frame_size(width, height)
        times = np.arange(count) / self.fps
        wanted = np.flatnonzero(frames_at_rate(times, rate)).tolist()
        converted = None
        if device is not None and on_gpu(self.frames):
            try:
                converted = [self._converted(self.frames[i], i, device) for i in wanted]
            except (MemoryError, RuntimeError) as error:
                if not is_out_of_memory(error):
                    raise
        converted = converted or [self._converted(_on_host(self.frames[i]), i) for i in wanted]
        pictures, strays = [picture for picture, _ in converted], sum(n for _, n in converted)
        if strays > _MOST_STRAYS * 3 * height * width * len(pictures):
            low, high = self.value_range
            raise InputError(
                f"has values far outside its value_range, {low:g} to {high:g}; check what made it",
                code="bad_value",
            )
        return Reel(pictures, float(times[-1]))

    def _converted(self, frame: Array, index: int, device: int | None = None) -> tuple[Frame, int]:
        """Also says how many of the values lay far outside their range."""
        memory = memory_of({"clips": frame})
        with memory:
            frame, strays = memory.view("clips", frame), 0
            if frame.dtype != np.uint8:
                frame, strays = self._levels(frame, index)
            image = memory.dense(frame.transpose(1, 2, 0), np.uint8)
            picture = Frame(index + 1, index / self.fps, image)
            if not isinstance(image, np.ndarray):
                picture.image = image.get()
                picture.on_gpu = image if image.device.id == device else None
        return picture, strays

    def _levels(self, frame: Array, index: int) -> tuple[Array, int]:
        """Values that truncate to 0 to 255, and how many lay far outside."""
        low, high = self.value_range
        with np.errstate(over="ignore"):
            shares = (frame.astype(np.float32) - low) / (high - low)
        offset = abs(shares - 0.5)
        # NaN is within no bound.
        outside = shares.size - int((offset <= 0.5 + _OVERSHOOT).sum())
        if outside and int((offset < np.inf).sum()) < shares.size:
            raise InputError(
                f"frame {index + 1} holds NaN or infinity; check what made it", code="bad_value"
            )
        return shares.clip(0, 1) * 255 + 0.5, outside
