"""The files of a run folder. docs/run-folder.md describes them."""
