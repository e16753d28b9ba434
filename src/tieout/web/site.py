"""The settings of one server: its target, its contract and its limits."""

from dataclasses import dataclass
from pathlib import Path

from tieout.model import limits


@dataclass(frozen=True, kw_only=True)
class Site:
    target: str
    contract: Path
    folder: Path  # private; holds the uploads and their rejects, and is removed when the server stops
    demo: bool = False
    token: str | None = None
    max_upload_mb: int = limits.UPLOAD_MB
