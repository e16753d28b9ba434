"""The operator in a real `dag.test()`, in an environment of its own."""

import json
import sys
from importlib import import_module
from pathlib import Path

import pytest
from support.environments import ROOT, environment, succeed

pytestmark = pytest.mark.slow

DAG = """
import json
from pathlib import Path

from airflow.sdk import DAG, task
from tieout.integrations.airflow import TieoutOperator

with DAG("checks", params={"landed": "b.csv"}, default_args={"retries": 1, "retry_delay": 0}) as dag:
    pair = {"before": "a.csv", "after": "{{ params.landed }}", "options": {"key": "id"}}
    checks = [
        TieoutOperator(task_id="strict", **pair),
        TieoutOperator(task_id="lenient", fail_on="block", mask=True, **pair),
        TieoutOperator(task_id="configured", config="tieout.yml", history="history.db"),
        TieoutOperator(task_id="absent", before="a.csv", after="c.csv", fail_on="never"),
    ]

    @task(trigger_rule="all_done")
    def collect(ti=None):
        reports = {each.task_id: ti.xcom_pull(task_ids=each.task_id, key="report") for each in checks}
        Path("reports.json").write_text(json.dumps(reports))

    checks >> collect()

if __name__ == "__main__":
    from airflow.utils.db import initdb

    initdb()
    tasks = dag.test().get_task_instances()
    Path("states.json").write_text(json.dumps({each.task_id: [each.state, each.try_number] for each in tasks}))
"""


def test_a_task_fails_at_the_chosen_verdict_and_passes_its_report_on(tmp_path):
    Path("dags").mkdir()
    Path("dags/checks.py").write_text(DAG)
    Path("a.csv").write_text(rows := "id,v\n" + "".join(f"{n},was{n}\n" for n in range(100)))
    Path("b.csv").write_text(rows.replace("was42", "planted"))
    Path("tieout.yml").write_text("tables: [{before: a.csv, after: a.csv}]")
    python = environment("airflow", "--editable", f"{ROOT}[airflow]") / "python"
    settings = {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__CORE__LOAD_EXAMPLES": "false", "DO_NOT_TRACK": "1"}
    log = succeed([python, tmp_path / "dags/checks.py"], **settings)
    assert json.loads(Path("states.json").read_text()) == {
        "strict": ["failed", 1],
        "lenient": ["success", 1],
        "configured": ["success", 1],
        "absent": ["failed", 2],
        "collect": ["success", 1],
    }, log
    reports = json.loads(Path("reports.json").read_text())
    verdicts = {name: report["verdict"] for name, report in reports.items()}
    assert verdicts == {"strict": "review", "lenient": "review", "configured": "pass", "absent": "block"}
    assert ["planted" in json.dumps(reports[name]) for name in ("strict", "lenient")] == [True, False]


def test_without_airflow_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "airflow", None)
    with pytest.raises(ImportError, match=r"pip install 'tieout\[airflow\]'"):
        import_module("tieout.integrations.airflow")
