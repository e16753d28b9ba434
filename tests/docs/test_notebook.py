"""examples/tour.ipynb, in a kernel that has only Jupyter and the base install."""

import json
import os
import sys
from pathlib import Path

import pytest
from support.environments import ROOT, environment, succeed

pytestmark = pytest.mark.slow


def test_the_notebook_runs_on_the_base_install(tmp_path):
    programs = environment("notebook", "pip", "nbclient", "ipykernel", "--editable", str(ROOT))
    homes = {name: str(tmp_path) for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR")}
    command = [programs / "jupyter-execute", ROOT / "examples/tour.ipynb", f"--output={tmp_path}/done"]
    succeed(command, PATH=f"{programs}{os.pathsep}{os.environ['PATH']}", **homes)
    cells = json.loads(Path("done.ipynb").read_text())["cells"]
    install, landed, damaged, data, meant = (json.dumps(cell["outputs"]) for cell in cells if "outputs" in cell)
    assert "error" not in install.lower()
    assert ("text/html" in landed, "PASS" in landed, "BLOCK" in damaged, "x100" in data) == (True,) * 4
    assert ("undeclared: review" in meant, "declared: pass" in meant) == (True, True)

    absent = "import importlib.util as u; print([*filter(u.find_spec, 'mcp anthropic openai airflow dbt'.split())])"
    assert succeed([programs / "python", "-c", absent]).strip() == "[]"


def test_help_loads_no_integration():
    script = "import sys, tieout.cli as c; c.run(['--help']); print(*sys.modules)"
    loaded = succeed([sys.executable, "-c", script]).split()
    assert [name for name in loaded if name.startswith(("tieout.integrations", "tieout.history", "duckdb"))] == []
