"""Offline HTML reports. document.py writes any of them; the other modules make a comparison's."""

from typing import NamedTuple


class EmbeddedImage(NamedTuple):
    """An encoded image with its size in the page, so that nothing moves while it is decoded."""

    content: bytes
    media_type: str
    width: int
    height: int
