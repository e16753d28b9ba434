import runpy
import shutil
from pathlib import Path

import pytest
from support.helpers import finding, raised

import tieout


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example") / "retail"
    shutil.copytree(Path(__file__).parents[2] / "examples" / "retail", folder, ignore=shutil.ignore_patterns("data"))
    runpy.run_path(str(folder / "build.py"), run_name="__main__")
    return folder / "tieout.yml"


def test_the_five_verdicts(config):
    fix, dedupe, fan_out, units, nulls = tables = tieout.run_config(config).tables
    assert [table.verdict for table in tables] == ["pass", "block", "block", "block", "review"]
    assert finding(fix, "changed_values").metrics["count"] == 2
    totals = finding(dedupe, "total_shift", "revenue").metrics
    assert (dedupe.stats["rows_after"], totals["before"], totals["after"]) == (1000, 1383131.25, 1152000)
    assert finding(fan_out, "duplicate_keys").metrics["after"] == 30
    assert finding(units, "changed_values").metrics["count"] == 110
    assert raised(nulls) == {"null_rate", "changed_values"}
