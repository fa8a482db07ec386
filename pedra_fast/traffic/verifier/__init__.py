"""Verifies outputs against their scenarios. See docs/traffic-verifier.md for the rules.

Lengths are in an actor's size, √(box area), which compensates for perspective. Its position is its
box's bottom centre, or for a car a quarter of the height above that. Start reading at verdict.py.
The docstrings of initial.py, behavior.py, relation.py and preservation.py define the causes.
"""
