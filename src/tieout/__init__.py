"""tieout proves that data landed: `tieout.verify(before, after, key="id")`."""

from importlib import import_module

TYPE_CHECKING = False  # `typing` is slow to load, and the command cannot answer Ctrl-C yet
if TYPE_CHECKING:
    from typing import Any

    from tieout.api.loads import load as load
    from tieout.api.loads import runs as runs
    from tieout.api.profiles import normalize_record_keys as normalize_record_keys
    from tieout.api.profiles import profile_records as profile_records
    from tieout.api.python import run_config as run_config
    from tieout.api.python import verify as verify
    from tieout.api.python import verify_all as verify_all
    from tieout.api.reconciliation import reconcile as reconcile
    from tieout.api.reconciliation import render_validation as render_validation
    from tieout.api.snapshots import snapshot as snapshot
    from tieout.api.totals import Totals as Totals
    from tieout.api.totals import config_totals as config_totals
    from tieout.api.totals import totals as totals
    from tieout.api.totals import totals_sql as totals_sql
    from tieout.model.errors import TieoutError as TieoutError
    from tieout.model.loads import LoadResult as LoadResult
    from tieout.model.options import Thresholds as Thresholds
    from tieout.model.results import Finding as Finding
    from tieout.model.results import RunResult as RunResult
    from tieout.model.results import TableResult as TableResult

__version__ = "0.1.0"

# Loaded on first use, so that `tieout --help` starts no engine.
_HOMES = {
    "verify": "api.python",
    "verify_all": "api.python",
    "run_config": "api.python",
    "load": "api.loads",
    "runs": "api.loads",
    "LoadResult": "model.loads",
    "profile_records": "api.profiles",
    "normalize_record_keys": "api.profiles",
    "reconcile": "api.reconciliation",
    "render_validation": "api.reconciliation",
    "snapshot": "api.snapshots",
    **dict.fromkeys(("totals", "totals_sql", "config_totals", "Totals"), "api.totals"),
    "TieoutError": "model.errors",
    "Thresholds": "model.options",
    "Finding": "model.results",
    "RunResult": "model.results",
    "TableResult": "model.results",
}
__all__ = ["__version__", *_HOMES]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> "Any":
    if name not in _HOMES:
        raise AttributeError(f"module 'tieout' has no attribute {name!r}")
    return getattr(import_module(f"tieout.{_HOMES[name]}"), name)
