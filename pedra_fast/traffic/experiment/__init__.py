"""Runs reasoners, editors and generators over scenarios. See docs/traffic-run.md."""
