"""The memory that VGGT-1B needs, counted from its layers."""

from bisect import bisect_right

from ...errors import UsageError
from ..preprocess import Size
from .framing import PATCH

_GB = 1e9
# In float32, without the heads for points and tracks.
_WEIGHTS = 4.7 * _GB
_SPECIAL_TOKENS = 5
# All 24 pairs of blocks keep their 2,048 floats for the heads. A quarter more is in use meanwhile.
_PER_TOKEN = 1.25 * 24 * 2048 * 4
# The depth head holds three maps of 128 floats at full size.
_PER_PIXEL = 3 * 128 * 4
_HEAD_FRAMES_IN_TORCH = 8
# The scores of 16 heads, before and after the softmax.
_PER_PAIR_OF_TOKENS = 2 * 16 * 4
_FEWEST_FRAMES, _MOST_FRAMES = 2, 10_000


def bytes_needed(frames: int, canvas: Size, runtime: str, precision: str) -> float:
    pixels = canvas[0] * canvas[1]
    tokens = frames * (pixels // PATCH**2 + _SPECIAL_TOKENS)
    in_head = min(frames, _HEAD_FRAMES_IN_TORCH) if runtime == "torch" else frames
    # An export spells attention out. Only TensorRT fuses it again, and only in half precision.
    is_fused = runtime == "torch" or (runtime, precision) == ("tensorrt", "float16")
    attention = 0 if is_fused else _PER_PAIR_OF_TOKENS * tokens**2
    return _WEIGHTS + _PER_TOKEN * tokens + max(_PER_PIXEL * pixels * in_head, attention)


def frames_within(memory_gb: float, canvas: Size, runtime: str, precision: str) -> int:
    def needed_gb(frames: int) -> float:
        return bytes_needed(frames, canvas, runtime, precision) / _GB

    frames = bisect_right(range(1, _MOST_FRAMES + 1), memory_gb, key=needed_gb)
    if frames < _FEWEST_FRAMES:
        raise UsageError(
            f"depth.memory_gb: {memory_gb:g} does not hold VGGT and {_FEWEST_FRAMES} frames; "
            f"set it to {needed_gb(_FEWEST_FRAMES) + 0.05:.1f} or more",
            code="bad_settings",
        )
    return frames
