"""Judges an edited anchor: is the edit made, does it fit, and is the rest as it was?"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...errors import needs_extra
from ...kernels.arrays import NDArray
from ..cast import Cast
from ..plane import centre_of, length_of, overlap_of, size_of
from ..readers.voc import Still
from ..records.results import EditVerdict, conjunction
from ..records.scenario import VEHICLES
from .evidence import Evidence, rounded
from .initial import geometry_faults
from .mask import edit_areas
from .pictures import Canvas, changed_share, framing_of
from .sightings import Framing

with needs_extra("video"):
    import cv2

    from ...motion.registration import to_grey

_SAME_BOX, _NEAR = 0.4, 1.2
# A box is unchanged if so few of its pixels differ by so many levels.
_FEW, _OTHER = 0.05, 25

# From two RGB pictures to a map of their distance.
Perceptual = Callable[[NDArray, NDArray], NDArray]


def dssim_map(a: NDArray, b: NDArray) -> NDArray:
    """(1 − SSIM) / 2, with the window and constants of Wang et al. 2004."""

    def local(values: NDArray) -> NDArray:
        return np.asarray(cv2.GaussianBlur(values, (11, 11), 1.5))

    a, b = a.astype(float), b.astype(float)
    means, squares = local(a) * local(b), local(a) ** 2 + local(b) ** 2
    light = (2 * means + 2.55**2) / (squares + 2.55**2)
    form = (2 * (local(a * b) - means) + 7.65**2) / (local(a * a + b * b) - squares + 7.65**2)
    return np.asarray((1 - light * form) / 2)


def _new_box(cast: Cast, boxes: NDArray, kinds: list[str]) -> NDArray | None:
    """The one at the target's place that is no other actor's."""
    role = cast.roles[str(cast.target)]
    others = np.reshape([own.box for own in cast.roles.values() if own is not role], (-1, 1, 4))
    own = overlap_of(boxes, role.box)
    is_free = overlap_of(boxes, others).max(axis=0, initial=0) < np.maximum(own, _SAME_BOX)
    is_free &= np.array([(kind in VEHICLES) == (role.kind in VEHICLES) for kind in kinds], bool)
    away = length_of(centre_of(boxes) - centre_of(role.box)) / np.maximum(size_of(boxes), role.size)
    is_there = own > _SAME_BOX / 2 if cast.removal else away < _NEAR
    fitting = np.flatnonzero(is_free & is_there)
    return np.asarray(boxes[fitting[(away - own)[fitting].argmin()]]) if len(fitting) else None


def _check_target(cast: Cast, box: NDArray | None, likeness: float, evidence: Evidence) -> None:
    target, is_unchanged = str(cast.target), likeness >= cast.settings.min_likeness
    measures = evidence.diagnostics["edit"] = {"likeness": rounded(likeness)}

    def add(cause: str, message: str, *, is_sure: bool = True) -> None:
        evidence.add("initial", cause, target, (0, 0), message, is_sure=is_sure)

    if cast.removal:
        if box is not None or is_unchanged:
            add("not_removed", f"{target}, or a part of it, is still there")
    elif box is None:
        # Something may be there that the detector does not know.
        told = "nothing has changed" if is_unchanged else "none is detected"
        add("not_inserted", f"{told} where {target} should be", is_sure=is_unchanged)
    else:
        for cause, message in geometry_faults(cast, box, measures):
            add(cause, message)


def judge_edit(
    cast: Cast, observed: NDArray, edited: NDArray, found: Still, perceptual: Perceptual | None
) -> dict[str, Any]:
    """The fields of an edit's score record. `found` has the edited picture's boxes."""
    site, settings, evidence = cast.site, cast.settings, Evidence()
    framing = framing_of(observed, edited, site.extent)
    canvas = Canvas(site.extent, observed.shape[1])
    plain = Framing.stretched((observed.shape[1], observed.shape[0]), site.extent)
    pair = [canvas.drawn(i, f.map) for i, f in ((observed, plain), (edited, framing))]
    before, after = map(to_grey, pair)
    boxes = framing.placed(found.boxes * np.tile(edited.shape[1::-1], 2))

    def likeness(box: NDArray) -> float:
        inside = canvas.mask(box[None], 0)
        if not inside.any() or np.mean(cv2.absdiff(*pair)[inside] > _OTHER) < _FEW:
            return 1.0  # plain road has nothing to correlate
        return canvas.search(before, box, after, box, 0.1 * size_of(box))[0]

    target = cast.roles[str(cast.target)]
    _check_target(cast, _new_box(cast, boxes, found.kinds), likeness(target.box), evidence)
    ignored = canvas.mask(edit_areas(cast), 0) | ~canvas.mask(framing.view[None], -0.005)
    others = {}
    for role in cast.roles.values():
        is_judged = (
            role.size >= settings.min_size and not ignored[canvas.mask(role.box[None], 0)].any()
        )
        if role is not target and is_judged:
            others[role.id] = rounded(own := likeness(role.box))
            if own < settings.min_likeness:
                evidence.add(
                    "preservation", "actor_changed", role.id, (0, 0), f"{role.id} has changed"
                )
    changed = changed_share(before, after, ignored)
    if changed is not None and changed > settings.max_background_change:
        message = f"{changed:.0%} of what is outside the mask has changed"
        evidence.add("preservation", "background_changed", None, (0, 0), message)

    def outcome(predicate: str, *, is_completion: bool = False) -> Any:
        own = (f for f in evidence.findings if f.predicate == predicate)
        return conjunction(
            f.outcome for f in own if not is_completion or f.cause.startswith("not_")
        )

    def outside(values: NDArray) -> float | None:
        return None if ignored.all() else round(float(values[~ignored].mean()), 5)

    figures = {"changed_share": rounded(changed), "alignment": rounded(framing.likeness)}
    return {
        "automatic": EditVerdict(
            completion=outcome("initial", is_completion=True),
            geometry=outcome("initial") if cast.insertion else None,
            preservation=outcome("preservation"),
        ),
        "findings": evidence.findings,
        "dssim": outside(dssim_map(before, after)),
        "lpips": perceptual and outside(perceptual(pair[0], np.where(ignored[..., None], *pair))),
        "diagnostics": evidence.diagnostics | figures | {"likeness_of_others": others},
    }
