"""Compares two builds' speed and accuracy, and saves results. See docs/regressions.md."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class CannotRunError(Exception):
    """A usage error or a failed build, as opposed to a regression. Its message is one line."""
