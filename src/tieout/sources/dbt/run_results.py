"""dbt's run_results.json: which tables a run really built. A table of the right name may be an older one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tieout.engine import confinement
from tieout.model.errors import TieoutError
from tieout.model.files import note_inputs
from tieout.sources.dbt.manifest import Manifest, Node

FILE_NAME = "run_results.json"
# "left_out": a command that could have built the node did not. "unknown": no such command is on record.
Status = Literal["built", "failed", "left_out", "unknown"]
_SUCCEEDED = ("success", "warn", "reused")
_FAILED = ("error", "skipped", "partial success")
# Other commands, such as compile and docs generate, also list models as a success, without building them.
_BUILDS = {"build": ("model", "seed", "snapshot"), "run": ("model",), "seed": ("seed",), "snapshot": ("snapshot",)}


@dataclass(frozen=True)
class _Run:
    """One run_results.json: a dbt command, and its result for each node's id."""

    invocation: str | None
    finished: str
    command: str
    selector: str
    results: dict[str, dict[str, Any]]


class RunResults:
    """The results of the dbt run that wrote a manifest, and of any earlier steps of that build that the user names."""

    def __init__(self, known: Manifest, earlier_steps: Sequence[Path] = ()) -> None:
        """Read the earlier steps' results, and the run_results.json beside the manifest `known`.

        The latter counts only if the same dbt invocation wrote both.
        """
        runs = [_read(path / FILE_NAME if path.is_dir() else path) for path in earlier_steps]
        if (beside := known.path.with_name(FILE_NAME)).exists():
            runs += [run for run in [_read(beside)] if run.invocation == known.invocation]
        self._latest_first = sorted(runs, key=lambda run: run.finished, reverse=True)

    def status(self, node: Node) -> Status:
        """A node's status: "built" or "failed", by the latest run that says either.

        It is "left_out" if the node was cloned since, or if commands that could have built it did not. Else "unknown".
        """
        found: Status = "unknown"
        for run in self._latest_first:
            if run.command == "clone" and node["unique_id"] in run.results:
                return "left_out"
            if node["resource_type"] not in _BUILDS.get(run.command, ()):
                continue
            result = run.results.get(node["unique_id"], {})
            if result.get("status") in _FAILED:
                return "failed"
            same_table = result.get("relation_name") in (None, node.get("relation_name"))
            if result.get("status") in _SUCCEEDED and same_table:
                return "built"
            found = "left_out"
        return found

    def selected_as_modified(self) -> set[str]:
        """The ids of the nodes that dbt itself chose with a `state:modified` selector."""
        return {id for run in self._latest_first if "state:modified" in run.selector for id in run.results}


def _read(path: Path) -> _Run:
    """Parse a run_results.json, and note it as an input of the run. Raises if it is unreadable, or is not dbt's."""
    note_inputs([confinement.checked(path)])
    try:
        written = json.loads(path.read_bytes())
        metadata, arguments = written["metadata"], written.get("args") or {}
        return _Run(
            invocation=metadata["invocation_id"],
            finished=str(metadata.get("generated_at")),
            command=str(arguments.get("which") or arguments.get("command") or "build"),
            selector=str(arguments.get("select")),
            results={each["unique_id"]: each for each in written["results"]},
        )
    except OSError as error:
        raise TieoutError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise TieoutError(f"{path} is not dbt's {FILE_NAME}") from error
