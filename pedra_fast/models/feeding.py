"""Takes images to a runtime in batches, resized where the network runs."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from threading import Lock
from typing import NoReturn, TypeAlias
from weakref import WeakSet

import numpy as np

from ..errors import InputError, ModelError, PedraError, first_line, is_out_of_memory, needs_extra
from ..io.ahead import Ahead
from ..io.video import Picture
from ..kernels.arrays import Array
from ..timing import timed
from .gpu import Gpu
from .runtime import Answer, Runtime

Size: TypeAlias = tuple[int, int]  # width and height

_PADDING_GREY = 114
_BATCHES_AHEAD = 2


@dataclass(frozen=True)
class Crop:
    picture: Picture
    corners: Sequence[int | None] = (None,) * 4  # left, top, right, bottom

    @property
    def size(self) -> Size:
        height, width = self.of(self.picture.image).shape[:2]
        return width, height

    def of(self, image: Array) -> Array:
        left, top, right, bottom = self.corners
        return image[top:bottom, left:right]


class HostFeeder:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self._full_batch = runtime, runtime.batch_size

    @property
    def is_cramped(self) -> bool:
        return self.runtime.batch_size < self._full_batch

    def start_afresh(self) -> None:
        """Forgets that memory was short."""
        self.runtime.batch_size = self._full_batch

    def stage(self, pictures: Iterable[Picture]) -> Generator[Picture]:
        yield from pictures

    def run(self, crops: Sequence[Crop], size: Size, canvas: Size) -> Answer:
        """Crops of one shape are brought to `size`, at the top left of `canvas`."""
        with needs_extra("video"):
            import cv2

        method = cv2.INTER_AREA if size[1] < crops[0].size[1] else cv2.INTER_LINEAR
        batch = np.full((len(crops), canvas[1], canvas[0], 3), _PADDING_GREY, np.uint8)
        for target, crop in zip(batch, crops, strict=True):
            image = crop.of(crop.picture.image)
            target[: size[1], : size[0]] = cv2.resize(image, size, interpolation=method)
        with timed("networks"):
            return self.runtime.run({"images": batch})


class GpuFeeder(HostFeeder):
    """When an allocation fails, it halves the batch, and keeps no frame waiting on the card."""

    def __init__(self, runtime: Runtime, gpu: Gpu, announce: Callable[[str], None]) -> None:
        super().__init__(runtime)
        self._gpu, self._announce, self._copy_stream = gpu, announce, gpu.new_stream()
        self._has_room, self._waiting, self._uploading = True, WeakSet[Picture](), Lock()

    def start_afresh(self) -> None:
        super().start_afresh()
        self._has_room = True

    def stage(self, pictures: Iterable[Picture]) -> Generator[Picture]:
        """A thread uploads on a stream of its own, while the network works on earlier pictures."""
        if isinstance(pictures, Sequence):  # these may all be on the card already
            self._waiting.update(pictures)
        limit = _BATCHES_AHEAD * self.runtime.batch_size
        with closing(Ahead(map(self._uploaded, pictures), limit)) as staged:
            yield from staged

    def _uploaded(self, picture: Picture) -> Picture:
        self._gpu.device.use()  # or leaving it would take memory on the first GPU
        with self._uploading, suppress(MemoryError), self._gpu.working(self._copy_stream):
            if self._has_room and picture.on_gpu is None:
                # CuPy copies through pinned memory from its pool.
                picture.on_gpu = self._gpu.cupy.asarray(picture.image, order="C")
                self._copy_stream.synchronize()
                self._waiting.add(picture)
        return picture

    def run(self, crops: Sequence[Crop], size: Size, canvas: Size) -> Answer:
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
        from ..kernels.cuda.images import fit_images

        try:
            with self._gpu.working(), timed("networks"):
                batch = fit_images(list(map(self._placed, crops)), size, canvas, _PADDING_GREY)
                return self.runtime.run({"images": batch})
        except PedraError:
            raise
        except (MemoryError, RuntimeError) as error:
            if is_out_of_memory(error):
                return None
            raise ModelError(f"the {self._gpu.name} failed ({first_line(error)})") from error

    def _placed(self, crop: Crop) -> Array:
        if crop.picture.on_gpu is None:
            return self._gpu.cupy.asarray(crop.of(crop.picture.image), order="C")
        return crop.of(crop.picture.on_gpu)

    def _make_room(self) -> None:
        with self._uploading, self._gpu.working():
            self._has_room = False
            self._gpu.stream.synchronize()  # it may still be reading them
            for picture in self._waiting:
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
