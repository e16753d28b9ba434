"""No module imports itself by way of others. `lint-imports` checks the layers between packages."""

from graphlib import CycleError, TopologicalSorter

import pytest


def test_there_is_no_circle_of_imports():
    """Imports within functions, and those only for type checking, count too."""
    graph = pytest.importorskip("grimp").build_graph("tieout", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    assert "tieout.model.options" in imports["tieout.jobs.python"]
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as circle:
        pytest.fail(" imports ".join(reversed(circle.args[1])))
