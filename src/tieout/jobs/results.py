"""The results that users get. They add printing and rendering to the plain data of `model.results`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tieout import reports
from tieout.model.errors import TieoutError
from tieout.model.results import Finding, RunReport, TableReport
from tieout.model.wording import counted

if TYPE_CHECKING:
    from tieout.diff.rows_out import DiffRows


class _Printable:
    """A result that renders itself for a terminal, a file or a notebook."""

    def _as_run(self) -> RunReport:
        """This result as the report of a whole run, which is what the renderers take."""
        raise NotImplementedError

    def render(self, format: str = "text", *, mask: bool = False, show_info: bool = False) -> str:
        """The report as text, markdown, json, junit or html. With `mask`, it holds no value from the data."""
        return reports.render(self._as_run(), format, reports.Style(mask=mask, show_info=show_info))

    def __str__(self) -> str:
        return self.render().rstrip("\n")

    def _repr_html_(self) -> str:
        return reports.render(self._as_run(), "html", reports.Style(embedded=True))


@dataclass(kw_only=True, repr=False)
class TableResult(_Printable, TableReport):
    """The verdict on one table, with its findings and their causes."""

    diff_rows: "DiffRows | None" = field(default=None, repr=False, compare=False)

    @classmethod
    def failed(cls, name: str, before: str | None, after: str, error: TieoutError) -> Self:
        """The result of a table that could not be checked. It blocks, and its one finding is the error."""
        finding = Finding("error", "block", error.message, detail=(error.detail,) if error.detail else ())
        return cls(name=name, before=before, after=after, findings=[finding], error=str(error))

    def differing_rows(self) -> Any:
        """Every differing row as a pyarrow.Table, laid out as `rows_out` writes it. Raises if they were not kept."""
        if self.diff_rows is None:
            raise TieoutError("this result does not hold its differing rows; pass rows_out='FILE.parquet' to keep them")
        return self.diff_rows.to_arrow()

    def _as_run(self) -> RunReport:
        return RunReport([self])

    def __repr__(self) -> str:
        return f"<TableResult {self.name!r}: {self.verdict.upper()}, {counted(len(self.findings), 'finding')}>"


@dataclass(repr=False)
class RunResult(_Printable, RunReport):
    """The results of all tables of one run. Its verdict is the worst of theirs."""

    tables: list[TableResult]

    def _as_run(self) -> RunReport:
        return self

    def __repr__(self) -> str:
        return f"<RunResult: {self.verdict.upper()}, {counted(len(self.tables), 'table')}>"


@dataclass(frozen=True)
class Snapshot:
    """A snapshot that was written. It can be given wherever a table's path can."""

    path: Path
    rows: int
    key: tuple[str, ...]
    columns: tuple[str, ...]
    notes: tuple[str, ...]

    def __fspath__(self) -> str:
        return str(self.path)
