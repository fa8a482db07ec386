"""Blind rating by people (appendix C of the paper)."""
