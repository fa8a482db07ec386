"""A synthetic intersection, and synthetic outputs with known faults."""
