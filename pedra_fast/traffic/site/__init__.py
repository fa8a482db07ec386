"""A site: its topology, and geometry in the image plane."""
