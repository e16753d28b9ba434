"""The ledger: three tables beside the target, which say what each run has committed. docs/load.md has the format."""

import datetime as dt
import uuid
from dataclasses import astuple, dataclass, fields
from typing import Any

from tieout.databases.writer import LEDGER_TABLES, Target
from tieout.engine.sql import commas, literal
from tieout.model.errors import TieoutError, check_version
from tieout.model.loads import LoadResult, LoadRun
from tieout.model.wording import printable

VERSION = 1
_COUNTS = ("rows_in", "loaded", "rejected", "duplicate", "inserted", "updated", "unchanged", "table_rows")


@dataclass(frozen=True)
class Batch:
    """What one transaction did."""

    round: int  # 0, and one more each time that keys passed from refused rows to their duplicates
    first_line: int
    last_line: int  # the watermark
    checksum: str
    inserted: int = 0
    updated: int = 0
    refusal: str | None = None  # why the database would not take the one row on `last_line`


_RUN_FIELDS = [field.name for field in fields(LoadRun)]
_BATCH_FIELDS = [field.name for field in fields(Batch)]
_NUMBERS = {*_COUNTS, "round", "first_line", "last_line"}


class Ledger:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._versions, self._runs, self._batches = map(target.qualified, LEDGER_TABLES)

    def exists(self) -> bool:
        """Raises where there is one that this version cannot read."""
        if not self._target.has_table(LEDGER_TABLES[0]):
            return False
        ((version,),) = self._target.rows(f"select max(version) from {self._versions}")
        if not isinstance(version, int) or version < 1:
            raise TieoutError(f"the ledger of {self._target.label} is damaged: it names no version")
        check_version(f"the ledger of {self._target.label}", version, VERSION)
        return True

    def create(self) -> None:
        def columns(names: list[str]) -> str:
            return commas(f"{name} {'bigint' if name in _NUMBERS else 'text'}" for name in names)

        self._target.run(f"create table {self._versions} (version bigint not null)")
        self._target.run(f"insert into {self._versions} values ({VERSION})")
        self._target.run(f"create table {self._runs} ({columns(_RUN_FIELDS)})")
        self._target.run(f"create table {self._batches} ({columns(['run', *_BATCH_FIELDS])})")

    def runs(self, table: str | None, limit: int) -> list[LoadRun]:
        """The latest first."""
        where = f"where table_name = {_constant(table)}" if table else ""
        found = self._target.rows(
            f"select {commas(_RUN_FIELDS)} from {self._runs} {where} order by started_at desc limit {int(limit)}"
        )
        return [LoadRun(**dict(zip(_RUN_FIELDS, row, strict=True))) for row in found]

    def batches(self, run: str) -> list[Batch]:
        query = f"select {commas(_BATCH_FIELDS)} from {self._batches} where run = {_constant(run)}"
        return [Batch(*row) for row in self._target.rows(f"{query} order by round, last_line")]

    def start(self, file: str, file_checksum: str, contract_checksum: str) -> str:
        run = LoadRun(
            run=uuid.uuid4().hex[:16],
            table_name=self._target.name,
            file=printable(file),
            file_checksum=file_checksum,
            contract_checksum=contract_checksum,
            started_at=_now(),
        )
        self._insert(self._runs, _RUN_FIELDS, astuple(run))
        return run.run

    def record(self, run: str, batch: Batch) -> None:
        """To be called within the batch's own transaction."""
        self._insert(self._batches, ["run", *_BATCH_FIELDS], (run, *astuple(batch)))

    def finish(self, result: LoadResult) -> None:
        said = {"finished_at": _now(), "verdict": result.verdict, **{name: getattr(result, name) for name in _COUNTS}}
        changes = commas(f"{name} = {_constant(value)}" for name, value in said.items())
        self._target.run(f"update {self._runs} set {changes} where run = {_constant(result.run)}")

    def _insert(self, table: str, names: list[str], values: tuple[Any, ...]) -> None:
        self._target.run(f"insert into {table} ({commas(names)}) values ({commas(map(_constant, values))})")


def _constant(value: str | int | None) -> str:
    return "null" if value is None else literal(value.replace("\0", "\\0")) if isinstance(value, str) else str(value)


def _now() -> str:
    return dt.datetime.now(dt.UTC).isoformat(timespec="microseconds")
