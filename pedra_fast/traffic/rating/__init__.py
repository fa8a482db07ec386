"""Blind human rating (appendix C of the paper)."""
