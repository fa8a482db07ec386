"""Judges one output against its scenario. docs/traffic-verifier.md has the rules."""
