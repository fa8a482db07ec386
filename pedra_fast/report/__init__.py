"""Results and the state of the installation, as text for people."""
