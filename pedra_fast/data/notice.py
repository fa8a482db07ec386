from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """A warning about one clip. `code` is stable; `message` is for people."""

    code: str
    message: str
