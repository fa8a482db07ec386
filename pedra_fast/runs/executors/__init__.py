"""Runs batches of clips in this process, in worker processes or on a Dask cluster."""
