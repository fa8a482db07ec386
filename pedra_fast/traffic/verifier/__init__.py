"""Verifies outputs against their scenarios. See docs/traffic-verifier.md for the rules."""
