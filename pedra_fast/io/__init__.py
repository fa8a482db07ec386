"""Video, and one reader for each file format. Errors leave the file's name to the caller."""
