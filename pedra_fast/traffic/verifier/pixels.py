"""What a video's pixels add to its tracks. Above all, they tell a detector's lapse from an actor
that vanishes or appears."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np

from ...io.video import Video
from ...io.video.reader import decode_error
from ...kernels import get_num_threads
from ...kernels.arrays import NDArray
from ...motion import BackgroundMotion
from ...motion.registration import to_grey
from ..cast import Cast
from ..plane import overlap_of, sides_of, size_of, spells_of
from .camera import steadied
from .evidence import rounded
from .pictures import Canvas, changed_share
from .sightings import Framing, Sightings

# In sizes: how far from where it is expected an actor is looked for, at first and from then on.
_FIRST_REACH, _REACH = 0.5, 0.3
_SAME_BOX, _SHADOW, _FLICKER_WIDTH = 0.5, 0.3, 160


class Pixels:
    """`map` is the camera's, as in `camera`, for the frames of `seen`."""

    def __init__(
        self, video: Video, seen: Sightings, cast: Cast, framing: Framing, observed: NDArray | None
    ) -> None:
        self._cast, self._view = cast, seen.view
        self._least, extent = cast.settings.min_likeness, cast.site.extent
        self._canvas = canvas = Canvas(extent, round(1 / framing.map[0, 0]))
        self._frames: list[NDArray] = []
        with ThreadPoolExecutor(get_num_threads()) as threads:
            background = BackgroundMotion(threads)
            self._watch(video, seen, framing, background)
            self.map = background.to_first_frame / (1, canvas.zoom)
            self.cuts = seen.time[background.scene.cuts].tolist()
        self._observed = None
        if observed is not None:
            stretched = Framing.stretched((observed.shape[1], observed.shape[0]), extent)
            self._observed = to_grey(canvas.drawn(observed, stretched.map))

    def _watch(
        self, video: Video, seen: Sightings, framing: Framing, background: BackgroundMotion
    ) -> None:
        """Flicker needs every frame, and the rest only the analysed ones."""
        canvas, recent = self._canvas, list[NDArray]()
        small = np.rint(self._cast.site.extent * _FLICKER_WIDTH).clip(1).astype(int).tolist()
        self._flutter = np.zeros(small[::-1])
        for picture in video.at(np.arange(1, seen.number[-1] + 1)):
            colours = canvas.drawn(picture.image, framing.map)
            image, frame = to_grey(colours), len(self._frames)
            if picture.number >= seen.number[frame]:
                self._frames.append(image)
                corners = seen.box[seen.is_seen[:, frame], frame] * canvas.zoom
                boxes = np.c_[corners[:, :2], sides_of(corners)]
                background.add(colours, seen.time[frame], boxes)
            recent = [*recent[-2:], cv2.resize(image, small, interpolation=cv2.INTER_AREA) * 1.0]
            if len(recent) == 3:
                self._flutter += np.abs(recent[0] + recent[2] - 2 * recent[1]) / seen.number[-1]
        if len(self._frames) < len(seen.number):
            raise decode_error(f"frame {seen.number[len(self._frames)]} does not come out")

    def _shown(self, box: NDArray, frame: int) -> NDArray:
        """Where a frame shows a box of the observed picture."""
        scale, shift = self.map[frame]
        return np.asarray(steadied(box[None], np.array([[1 / scale, -shift / scale]]))[0])

    def still_shows(self, box: NDArray, frame: int) -> bool:
        """Whether a box of the first picture looks the same in a frame."""
        source = self._frames[0] if self._observed is None else self._observed
        work = source, box, self._frames[frame], self._shown(box, frame)
        return self._canvas.search(*work, 0.1 * size_of(box))[0] >= self._least

    def is_as_observed(self, shown: NDArray, frame: int) -> bool:
        """Whether what a frame has in a box was there before anything was generated."""
        if self._observed is None and not frame:
            return False
        return self.still_shows(steadied(shown[None], self.map[[frame]])[0], frame)

    def _follow(
        self, box: NDArray, frame: int, step: int, motion: NDArray
    ) -> Iterator[tuple[int, NDArray]]:
        """The patch is never renewed, so it cannot slide onto the road."""
        here, reach = box, _FIRST_REACH
        for now in range(frame + step, len(self._frames) if step > 0 else -1, step):
            work = self._frames[frame], box, self._frames[now], here + motion
            likeness, found = self._canvas.search(*work, reach * size_of(box))
            if likeness < self._least:
                return
            motion, here, reach = (motion + found - here) / 2, found, _REACH
            yield now, found

    def _extend(self, boxes: NDArray, track: int, frame: int, step: int, other_end: int) -> None:
        back = frame - step * min(abs(other_end - frame), 3)
        way = (boxes[track, frame] - boxes[track, back]) / max(abs(frame - back), 1)
        motion = np.tile((way[:2] + way[2:]) / 2, 2)
        for now, found in self._follow(boxes[track, frame], frame, step, motion):
            is_taken = (overlap_of(found, boxes[:, now]) > _SAME_BOX).any()
            if is_taken or not np.isnan(boxes[track, now, 0]):
                return
            boxes[track, now] = found

    def _unseen_actors(self, seen: Sightings) -> Iterator[tuple[str, str, NDArray]]:
        """Those whom the first frame shows, but the detector does not."""
        cast = self._cast
        for role in cast.roles.values():
            if self._observed is None or (cast.insertion and role.id == cast.target):
                continue
            work = self._observed, role.box, self._frames[0], role.box
            likeness, found = self._canvas.search(*work, 0.1 * role.size)
            if likeness >= self._least and not (overlap_of(found, seen.box[:, 0]) > 0.3).any():
                yield f"{role.id}, by its pixels", role.kind, found

    def with_followed(self, seen: Sightings) -> Sightings:
        """Each track goes on, both ways, for as long as its last patch is found."""
        boxes, is_large = seen.box.copy(), size_of(seen.box) >= self._cast.settings.min_size / 2
        spells = [spells_of(own).tolist() for own in is_large]
        for step in (1, -1):
            for track, own in enumerate(spells):
                for ends in own:
                    self._extend(boxes, track, ends[step > 0], step, ends[step < 0])
        seen = replace(seen, box=boxes)
        for id, kind, box in list(self._unseen_actors(seen)):
            boxes = np.concatenate([seen.box, np.full((1, len(seen.time), 4), np.nan)])
            boxes[-1, 0] = box
            self._extend(boxes, len(boxes) - 1, 0, 1, 0)
            ids, kinds = [*seen.ids, id], [*seen.kinds, kind]
            is_detected = np.pad(seen.is_detected, ((0, 1), (0, 0)))
            seen = replace(seen, box=boxes, is_detected=is_detected, ids=ids, kinds=kinds)
        return seen

    def _busy(self, boxes: NDArray) -> NDArray:
        """Actors, and what the output does not show."""
        roles = np.reshape([role.box for role in self._cast.roles.values()], (-1, 4))
        outside = ~self._canvas.mask(self._view[None], -0.01)
        return np.asarray(self._canvas.mask(np.r_[roles, boxes.reshape(-1, 4)], _SHADOW) | outside)

    def background_change(self, shown: NDArray) -> tuple[float | None, float | None]:
        """From the observed picture to the first frame, and from that to the last ones, whose
        median no flicker reaches."""
        first, canvas, lasts = self._frames[0], self._canvas, []
        frames = range(max(len(self._frames) - 5, 0), len(self._frames))
        for frame in frames:
            scale, shift = self.map[frame] * (1, canvas.zoom)
            warp = np.array(
                [[scale.real, -scale.imag, shift.real], [scale.imag, scale.real, shift.imag]]
            )
            image = self._frames[frame].astype(np.float32)
            lasts.append(cv2.warpAffine(image, warp, canvas.size.tolist(), borderValue=np.nan))
        last = np.median(lasts, axis=0)
        late = steadied(shown, self.map)[:, [0, *frames]]
        ignored = self._busy(late) | np.isnan(cv2.GaussianBlur(last, (0, 0), 3))
        at_end = changed_share(first, np.nan_to_num(last), ignored)
        if self._observed is None:
            return None, at_end
        return changed_share(self._observed, first, self._busy(shown[:, 0])), at_end

    def flicker(self, shown: NDArray) -> float | None:
        """In grey levels: how far a frame's background is from the mean of its two neighbours'."""
        busy = cv2.resize(self._busy(shown) * 1.0, self._flutter.shape[::-1]) > 0
        return None if busy.all() else rounded(self._flutter[~busy].mean() / 2)
