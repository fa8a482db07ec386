"""Behaviour samples from tracks, and the scoring of reasoners on them."""
