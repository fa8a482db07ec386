"""`compare`: ranks the models of stored runs. Start reading at api.py; see docs/compare.md."""

from .api import Comparison, compare

__all__ = ["Comparison", "compare"]
