"""Compiles a scenario into a generator's prompt and reference images (appendix B of the paper)."""
