"""Saved results, and the comparison of two builds. docs/regressions.md is the manual."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class CannotRunError(Exception):
    """A wrong call or a failed build, as opposed to a regression. Its message is one line."""
