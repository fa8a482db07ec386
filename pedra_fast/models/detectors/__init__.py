"""Object detectors: their export, their quantisation, and where in a frame they look."""
