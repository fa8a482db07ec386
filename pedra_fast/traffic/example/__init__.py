"""A made-up junction, and made-up outputs with known faults."""
