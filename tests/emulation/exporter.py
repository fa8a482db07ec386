"""Runs the depth exporter in the test's process, which has torch loaded and can be patched."""

from pathlib import Path


def export_in_process(monkeypatch, cache):
    from pedra_fast.models.depth.export import export

    def run(program, name, arguments):
        revision, checkpoint, folder, *options = arguments
        export(name, revision, Path(checkpoint), Path(folder), *options)

    monkeypatch.setenv("PEDRA_CACHE", str(cache))
    monkeypatch.setattr("pedra_fast.models.cache._run_exporter", run)
