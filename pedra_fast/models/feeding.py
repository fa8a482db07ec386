"""Takes images to a runtime in batches, resized where the network runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn, Self, TypeAlias
from weakref import WeakSet

import numpy as np

from ..errors import InputError, ModelError, PedraError, first_line, is_out_of_memory, needs_extra
from ..io.video import Frame
from ..kernels.arrays import Array
from ..timing import timed
from .gpu import Gpu
from .runtime import Answer, Runtime

Size: TypeAlias = tuple[int, int]  # width and height
Window: TypeAlias = tuple[int, int, int, int]  # left, top, width and height

_PADDING_GREY = 114


@dataclass(frozen=True)
class Crop:
    picture: Frame
    window: Window

    @classmethod
    def whole(cls, picture: Frame) -> Self:
        return cls(picture, (0, 0, *picture.size))

    @property
    def size(self) -> Size:
        return self.window[2:]

    def of(self, image: Array) -> Array:
        left, top, width, height = self.window
        return image[top : top + height, left : left + width]


class HostFeeder:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self._full_batch = runtime, runtime.batch_size

    @property
    def is_cramped(self) -> bool:
        return self.runtime.batch_size < self._full_batch

    def start_afresh(self) -> None:
        """Forgets that memory was short."""
        self.runtime.batch_size = self._full_batch

    def run(self, crops: Sequence[Crop], size: Size, canvas: Size) -> Answer:
        """Crops are brought to `size`, at the top left of `canvas`."""
        with needs_extra("video"):
            import cv2

        batch = np.full((len(crops), canvas[1], canvas[0], 3), _PADDING_GREY, np.uint8)
        for target, crop in zip(batch, crops, strict=True):
            image = crop.of(crop.picture.image)
            method = cv2.INTER_AREA if size[1] < crop.size[1] else cv2.INTER_LINEAR
            target[: size[1], : size[0]] = cv2.resize(image, size, interpolation=method)
        with timed("networks"):
            return self.runtime.run({"images": batch})


class GpuFeeder(HostFeeder):
    """When an allocation fails, it halves the batch, and keeps no frame on the GPU."""

    def __init__(self, runtime: Runtime, gpu: Gpu, announce: Callable[[str], None]) -> None:
        super().__init__(runtime)
        self._gpu, self._announce = gpu, announce
        self._has_room, self._on_gpu = True, WeakSet[Frame]()

    def start_afresh(self) -> None:
        super().start_afresh()
        self._has_room = True

    def run(self, crops: Sequence[Crop], size: Size, canvas: Size) -> Answer:
        self._on_gpu.update(crop.picture for crop in crops)
        parts: list[Answer] = []
        while crops:
            batch = crops[: self.runtime.batch_size]
            if (answer := self._attempt(batch, size, canvas)) is None:
                self._make_room()
                if len(batch) > 1:
                    self._halve(len(batch))
                    continue
            parts.append(answer or self._attempt(batch, size, canvas) or self._give_up())
            crops = crops[len(batch) :]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _attempt(self, crops: Sequence[Crop], size: Size, canvas: Size) -> Answer | None:
        """None if an allocation fails."""
        from ..kernels.cuda.images import resize_and_pad

        try:
            with self._gpu.working(), timed("networks"):
                batch = resize_and_pad(list(map(self._placed, crops)), size, canvas, _PADDING_GREY)
                return self.runtime.run({"images": batch})
        except PedraError:
            raise
        except (MemoryError, RuntimeError) as error:
            if is_out_of_memory(error):
                return None
            raise ModelError(f"the {self._gpu.name} failed ({first_line(error)})") from error

    def _placed(self, crop: Crop) -> Array:
        """A frame is uploaded once for all its crops, while there is room."""
        picture, upload = crop.picture, self._gpu.cupy.asarray
        if picture.on_gpu is None and self._has_room:
            picture.on_gpu = upload(picture.image, order="C")
        if picture.on_gpu is None:
            return upload(crop.of(picture.image), order="C")
        return crop.of(picture.on_gpu)

    def _make_room(self) -> None:
        with self._gpu.working():
            self._has_room = False
            self._gpu.stream.synchronize()  # it may still be reading them
            for picture in self._on_gpu:
                picture.on_gpu = None
        self._gpu.release_spare_memory()

    def _halve(self, batch: int) -> None:
        self.runtime.batch_size = batch // 2
        self._announce(f"The {self._gpu.name} is full; going on with batches of {batch // 2}")

    def _give_up(self) -> NoReturn:
        raise InputError(
            f"not even one frame fits in the free memory of the {self._gpu.name}; "
            "free some, or pass --device cpu",
            code="out_of_gpu_memory",
        )
