"""Text files of boxes or ground positions. `formats.read_rows` reads any of them."""
