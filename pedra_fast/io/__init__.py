"""Reads videos, tables, manifests and reconstructions, and writes outputs.

An error from a reader does not name the file; the caller adds the name.
"""
