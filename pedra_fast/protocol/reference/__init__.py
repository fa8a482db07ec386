"""The reference: statistics of real crowds, by clip length and density. See docs/reference.md."""

from .ranges import Reference, load_reference

__all__ = ["Reference", "load_reference"]
