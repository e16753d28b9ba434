"""What a load needs from a database. The SQL here is common to all; a target states what differs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tieout.databases import column_capacity
from tieout.databases.load_checksum import Checksum
from tieout.engine import Engine
from tieout.engine.sql import all_of, commas, identifier, literal
from tieout.equality import names
from tieout.model.errors import TieoutError, unknown
from tieout.model.wording import clipped
from tieout.sources.table import Table

if TYPE_CHECKING:
    import pyarrow as pa

    from tieout.loading.contract import Contract, Rules

EVERY_ROW = "1 = 1"
STAGE = "tieout_stage"
WRITTEN = "tieout_written"  # a temporary table that names the rows of one batch
ROWS_PER_FETCH = 50_000
LEDGER_TABLES = ("tieout_ledger", "tieout_runs", "tieout_batches")
PAUSE_SECONDS = 0.05  # between attempts at a lock
_LONGEST_REASON = 300


class Refused(Exception):
    """The database will not take some row. Any other failure ends the load."""


class Target(ABC):
    example: str
    errors: tuple[type[Exception], ...]
    begin = "begin"
    binary = '"binary"'  # the collation under which only the same text is equal
    files: Sequence[Path] = ()

    def __init__(self, label: str, schema: str | None, name: str) -> None:
        self.label, self.schema, self.name = label, schema, name
        self.exists = False

    @abstractmethod
    def connect(self, stack: ExitStack, *, writing: bool) -> None:
        """With `writing`, wait until no other load has the table. Without, create and change nothing."""

    @abstractmethod
    def run(self, sql: str) -> None: ...

    @abstractmethod
    def rows(self, sql: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def describe(self, table: str) -> list[tuple[str, str, bool]]:
        """Each column's name, its type, and whether an insert must give it a value. Empty if there is no table."""

    @abstractmethod
    def is_refusal(self, error: Exception) -> bool: ...

    @abstractmethod
    def change(self, sql: str) -> int:
        """Run an INSERT or an UPDATE. Gives the database's count of its rows."""

    @abstractmethod
    def insert(self, rows: "pa.Table") -> int: ...

    @abstractmethod
    def update(self, rows: "pa.Table") -> int: ...

    @abstractmethod
    def texts(self, columns: Sequence[str], relation: str) -> Iterator["pa.Table"]:
        """Some of the table's columns as texts c0, c1 and so on, in chunks, as this connection sees them."""

    @abstractmethod
    def would_hold(self, name: str, values: "pa.Array") -> "pa.Array":
        """The text of what a column would hold for each value, without writing. It may raise a refusal."""

    @abstractmethod
    def may_alter_rows(self) -> bool:
        """Whether a write could do more, or less, than it says: through a trigger, a rule, a cascade or a view."""

    @abstractmethod
    def read(self, condition: str, engine: Engine) -> Table:
        """The contract's columns of the rows that meet a condition."""

    def write(self, new: "pa.Table", changed: "pa.Table") -> bool:
        """Write one batch. Gives whether the database counted just these rows."""
        updated = self.update(changed) if len(changed) else 0
        inserted = self.insert(new) if len(new) else 0
        return (inserted, updated) == (len(new), len(changed))

    def write_watched(self, new: "pa.Table", changed: "pa.Table") -> str | None:
        """Write one batch into a table that has triggers, and give a relation of the rows that were written.

        None unless the database shows that no other row was touched. The transaction is then rolled back.
        """
        return None

    def surely_holds(self, name: str) -> str:
        """The engine's SQL for whether a value fits its column, so that `would_hold` need not be asked."""
        return column_capacity.surely_holds(self.declared[name], self.contract.value(name), self.contract.columns[name])

    def is_read_as_text(self) -> bool:
        """Whether some column has a type of the database's own, such as an array, which only its text can vouch for."""
        return any(self.surely_holds(name) == "false" for name in self.names)

    def value_type(self, name: str) -> str:
        """The type that a column's values have, in lower case. Empty if there is no table yet."""
        return self.types.get(name, "").lower()

    def fills_null(self, name: str) -> bool:
        """Whether a column replaces NULL with a value of its own."""
        return False

    def hides_rows(self) -> bool:
        """Whether the table has rows that this connection cannot see."""
        return False

    def equates(self, name: str, one: str, other: str) -> bool:
        """Whether a column of text takes two texts for equal, under its collation."""
        values = f"select {self.column(name)} as c from {self.table} where 1 = 0 union all select {literal(one)}"
        return bool(self.rows(f"select 1 from ({values}) v where c = {literal(other)}"))

    def checksum(self, engine: Engine) -> Checksum:
        return Checksum()

    def reason(self, error: Exception) -> str:
        return str(error)

    def literal(self, text: str) -> str:
        """For a condition that `read` takes."""
        return literal(text)

    def lock_ledger(self) -> None:  # noqa: B027 (a file's lock covers all its tables)
        """Keep loads into other tables from creating the ledger too, until this transaction ends."""

    def make_durable(self) -> None:  # noqa: B027 (in a file every commit is)
        """Have this transaction, and all before it, on disk once it commits."""

    def type_for(self, rules: "Rules") -> str:
        return "TEXT" if rules.sql_type == "VARCHAR" else rules.sql_type

    def sent(self, name: str) -> str:
        """The engine's SQL for a column's values as this database takes them."""
        return self.contract.value(name)

    def staged(self, name: str) -> str:
        """This database's SQL for a value in the stage, fit to assign to its column."""
        return f"s.{self.contract.value(name)}"

    def same_as_staged(self, name: str) -> str:
        """Whether a key is the staged one. Under a collation that ignores case, `=` alone would find other rows too."""
        same = f"t.{self.column(name)} = {self.staged(name)}"
        if self.contract.columns[name].sql_type != "VARCHAR":
            return same
        return (
            f"{same} and cast(t.{self.column(name)} as text) collate {self.binary} = cast({self.staged(name)} as text)"
        )

    def finds_by_text(self, name: str) -> bool:
        """Whether a list of this column's values, as the engine prints them, finds their rows."""
        rules = self.contract.columns[name]
        return rules.type in ("text", "email", "integer", "date") and self.types[name] == self.type_for(rules)

    @contextmanager
    def opened(self, *, writing: bool) -> Iterator[None]:
        try:
            with ExitStack() as stack:
                self.connect(stack, writing=writing)
                yield
        except self.errors as error:
            doing = "load into" if writing else "read"
            raise TieoutError(f"cannot {doing} {self.label}", detail=self._said(error)) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.run(self.begin)
        try:
            yield
            self.run("commit")
        except BaseException:
            with suppress(*self.errors):  # the database may have ended it already
                self.run("rollback")
            raise

    @contextmanager
    def refusing(self) -> Iterator[None]:
        try:
            yield
        except self.errors as error:
            if self.is_refusal(error):
                raise Refused(self._said(error)) from None
            raise

    def _said(self, error: Exception) -> str:
        return clipped(" ".join(self.reason(error).split()), _LONGEST_REASON)

    def qualified(self, table: str) -> str:
        return f"{identifier(self.schema)}.{identifier(table)}" if self.schema else identifier(table)

    @property
    def table(self) -> str:
        return self.qualified(self.name)

    def has_table(self, table: str) -> bool:
        return bool(self.describe(table))

    def bind(self, contract: "Contract") -> None:
        """Find the contract's columns in the table, if that exists."""
        self.contract, described = contract, self.describe(self.name)
        self.exists = bool(described)
        types = {name: type for name, type, _ in described}
        self.names = names.pair(contract.columns, types)
        for name in contract.columns if described else ():
            if name not in self.names:
                raise unknown("column", name, types, place=f"{self.label}, named in the contract")
        for name, _, needed in described:
            if needed and name not in self.names.values():
                raise TieoutError(f"{self.label} needs a value for '{name}', which is not in the contract")
        self.types = {name: types[own] for name, own in self.names.items()}
        self.declared = dict(self.types)  # with lengths and scales

    def create(self) -> None:
        columns = commas(
            f"{identifier(name)} {self.type_for(rules)}{' not null' * self.contract.requires(name)}"
            for name, rules in self.contract.columns.items()
        )
        key = f", primary key ({commas(map(identifier, self.contract.key))})" if self.contract.key else ""
        self.run(f"create table {self.table} ({columns}{key})")
        self.bind(self.contract)

    def column(self, name: str) -> str:
        return identifier(self.names[name])

    @property
    def columns(self) -> str:
        return commas(map(self.column, self.contract.columns))

    def count(self) -> int:
        return int(self.rows(f"select count(*) from {self.table}")[0][0]) if self.exists else 0

    def select(self, condition: str) -> str:
        return f"select {self.columns} from {self.table} where {condition}"

    def insert_staged(self) -> int:
        values = commas(map(self.staged, self.contract.columns))
        return self.change(f"insert into {self.table} as t ({self.columns}) select {values} from {STAGE} s")

    def update_staged(self, verb: str = "update") -> int:
        """It needs no unique constraint on the key."""
        key = self.contract.key
        others = [name for name in self.contract.columns if name not in key]
        changes = commas(f"{self.column(name)} = {self.staged(name)}" for name in others)
        same_key = all_of(map(self.same_as_staged, key))
        return self.change(f"{verb} {self.table} as t set {changes} from {STAGE} s where {same_key}") if others else 0
