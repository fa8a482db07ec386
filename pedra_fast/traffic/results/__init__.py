"""Stores, reads and exports a folder of results."""
