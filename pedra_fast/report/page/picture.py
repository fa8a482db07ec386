from typing import NamedTuple


class Picture(NamedTuple):
    """With its size in the page, so that nothing moves while pictures are decoded."""

    content: bytes
    media_type: str
    width: int
    height: int
