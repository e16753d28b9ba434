import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from tieout.integrations.github.comment import keep_up_to_date
from tieout.model.wording import printable
from tieout.reports.markdown_text import block

_COULD_NOT_RUN = 2


def main() -> int:
    token = os.environ.pop("TIEOUT_TOKEN", "")  # out of reach of the config's variables
    config = os.environ["INPUT_CONFIG"]
    switches = {name: os.environ[f"INPUT_{name.upper()}"].lower() for name in ("comment", "explain")}
    for name, value in switches.items():
        if value not in ("true", "false"):
            _annotate("error", f"The input '{name}' must be true or false")
            return _COULD_NOT_RUN
    folder = Path(tempfile.mkdtemp(prefix="tieout-report-", dir=os.environ["RUNNER_TEMP"]))
    markdown, data = folder / "report.md", folder / "report.json"
    options = [f"--config={config}"] * bool(config) + ["--explain"] * (switches["explain"] == "true")
    options += [f"--fail-on={os.environ['INPUT_FAIL_ON'].lower()}", f"--markdown-out={markdown}", f"--json-out={data}"]
    code, complaint = _run(options)
    if not (markdown.exists() and data.exists()):
        code = _COULD_NOT_RUN
        _report_failure(complaint, markdown, data)
    verdict = json.loads(data.read_bytes())["verdict"]
    _append("GITHUB_OUTPUT", f"verdict={verdict}\nreport={markdown}\njson={data}\n")
    if switches["comment"] == "true" and (trouble := keep_up_to_date(markdown.read_text("utf-8"), config, token)):
        _annotate("warning", f"The pull request got no comment: {trouble}. The report is in the job's summary.")
    if code:
        _annotate("error", f"Verdict: {verdict.upper()}")
    return code


def _run(options: list[str]) -> tuple[int, str]:
    """The report quotes the data, which the runner must not take for commands."""
    resume = secrets.token_hex(16)
    print(f"::stop-commands::{resume}", flush=True)
    done = subprocess.run([sys.executable, "-I", "-m", "tieout", "run", *options], stderr=subprocess.PIPE)
    complaint = done.stderr.decode(errors="replace")
    print(f"{complaint}\n::{resume}::", flush=True)
    return done.returncode, complaint


def _report_failure(complaint: str, markdown: Path, data: Path) -> None:
    """So that no earlier PASS is left standing."""
    lines = [printable(line[:400]) for line in complaint.splitlines()[-10:]]
    report = f"## 🔴 Verdict: BLOCK\n\ntieout could not run.\n\n{block(lines)}"
    markdown.write_text(report, "utf-8")
    data.write_text(json.dumps({"tool": "tieout", "verdict": "block", "error": "\n".join(lines), "tables": []}))
    _append("GITHUB_STEP_SUMMARY", report)


def _append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


def _annotate(level: str, message: str) -> None:
    print(f"::{level} title=tieout::{message}")


sys.exit(main())
