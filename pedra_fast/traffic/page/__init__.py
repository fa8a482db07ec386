"""The HTML report of traffic results."""
