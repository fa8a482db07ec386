"""The comparison runs this tree's workloads on older commits, so they may import only public names.

Their helpers are imported lazily, where a renamed one would show only as a row that did not run.
"""

import ast
import sys
from importlib import import_module
from pathlib import Path

import pytest

import pedra_fast

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
sys.path.append(str(BENCHMARKS))
from regression.worker import HELPER_FOLDERS  # noqa: E402

SOURCES = [BENCHMARKS / f"regression/{name}.py" for name in ("workloads", "cases", "inputs")]
HELPERS = {path.stem: path for folder in HELPER_FOLDERS for path in folder.glob("*.py")}


def imports(nodes):
    """(module, name) for each absolute import. The name is None for `import module`."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ((node.module, alias.name) for alias in node.names)


def all_imports(path):
    return list(imports(ast.walk(ast.parse(path.read_text()))))


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_workloads_and_their_helpers_import_only_public_names(source):
    pending, visited = all_imports(source), set()
    while pending:
        module, name = pending.pop()
        if module.partition(".")[0] == "pedra_fast":
            assert module == "pedra_fast" and name in (None, "kernels", *pedra_fast.__all__)
        elif module in HELPERS and module not in visited:
            visited.add(module)
            pending += imports(ast.parse(HELPERS[module].read_text()).body)


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_lazily_imported_helpers_exist(source, monkeypatch):
    pytest.importorskip("cv2")
    pytest.importorskip("av")
    monkeypatch.setattr(sys, "path", [*sys.path, *map(str, HELPER_FOLDERS)])
    for module, name in all_imports(source):
        imported = import_module(module)
        assert name is None or hasattr(imported, name), f"{module} has no {name}"
