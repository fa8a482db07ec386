"""Runs reasoners, editors and generators over scenarios. docs/traffic-run.md describes it."""
