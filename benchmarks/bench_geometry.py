import numpy as np
import pytest
from rendering import Street
from windows import cues_of, placed, velocity

from pedra_fast import Frames, Tracks, Trajectories
from pedra_fast.io.video import Frame


@pytest.fixture(scope="module", params=["still", "pan", "forward"])
def street(request):
    street = Street(0, request.param, size=(1280, 720), people=30)
    pictures = list(map(Frame, np.arange(len(street)) + 1, street.times, street.images()))
    return request.param, street, pictures


def bench_people_method(time_call, street):
    """All that it adds to decoding and detection, for each analysed frame."""
    path, street, pictures = street
    boxes, true = street.rows(jitter=0.015)
    frames = Frames(number=[picture.number for picture in pictures], time=street.times)
    tracks = Tracks(**boxes, frames=frames, size=street.size)
    clip = time_call(
        "people method, a 720p frame",
        f"ours, {path}",
        lambda: placed(tracks, cues_of(pictures, tracks)),
        fraction=len(pictures),
    )
    assert velocity(clip.trajectories) == pytest.approx(
        velocity(Trajectories(**true, fps=10)), rel=0.15
    )
