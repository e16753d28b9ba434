"""The account of one file: which rows are rejected, which repeat a key, and which are to be loaded."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from tieout.engine import Engine
from tieout.engine.sql import all_of, any_of, commas
from tieout.loading.contract import Contract

_KEYS_AT_A_TIME = 16_000_000


class Account:
    """Sorts the rows of a file into three relations in the engine. Each row is in exactly one.

    rejected    line, reasons
    duplicates  line, first_line, conflict
    to_load     line, and the values of each key's first valid row; without a key, of every valid row
    """

    def __init__(self, rows: str, count: int, contract: Contract, engine: Engine) -> None:
        """Store the rejected rows, and find the duplicates among the others.

        `rows` is a relation of `count` rows, with each one's line and values, and its reasons if it breaks a rule.
        """
        self.rows, self._contract, self._engine = rows, contract, engine
        self.rejected, _ = engine.store("rejected", f"select line, reasons from {self.rows} where reasons is not null")
        self._late_rejects, _ = engine.store("late_rejects", "select 0::bigint as line limit 0")
        self._has_late_rejects = False
        engine.stage("Looking for repeated keys")
        if not contract.key:
            nothing = "select 0::bigint as line, line as first_line, false as conflict limit 0"
            self._candidates, self.duplicates = f"(from {self.valid} limit 0)", engine.store("duplicates", nothing)[0]
            return
        # Rows that share the hash of their key are only candidates; the keys themselves decide.
        hash = f"hash({commas(contract.key_values)})"
        parts = count // _KEYS_AT_A_TIME + 1
        repeated, _ = engine.store("repeated", "select 0::ubigint as h limit 0")
        for part in range(parts):
            hashes = f"select {hash} as h from {self.rows} where reasons is null and h % {parts} = {part}"
            engine.run(f"insert into {repeated} from {engine.arrow(_repeated_hashes(hashes, engine))}")
        self._candidates, _ = engine.store("candidates", f"from {self.valid} where {hash} in (from {repeated})")
        self._find_duplicates()

    @property
    def valid(self) -> str:
        """SQL for the rows that are not rejected: those to load, and the duplicates."""
        not_late = f" and line not in (from {self._late_rejects})" if self._has_late_rejects else ""
        return f"(select * exclude (reasons) from {self.rows} where reasons is null{not_late})"

    @property
    def to_load(self) -> str:
        """SQL for the rows that the table is to hold: the valid ones that are no duplicates."""
        # An anti join would go through all duplicates for each batch's range of lines.
        joined = f"{self.valid} v left join {self.duplicates} d on v.line = d.line"
        return f"(select v.* from {joined} where d.line is null)"

    def count(self, relation: str) -> int:
        """How many rows a relation in the engine has."""
        return int(self._engine.value(f"select count(*) from {relation}"))

    def reject(self, query: str) -> None:
        """Reject more rows, although they meet the contract, and find the duplicates anew without them.

        The query gives each one's line, and a list of reasons.
        """
        engine = self._engine
        rows, count = engine.store("new_rejects", query)
        if not count:
            return
        engine.run(f"insert into {self._late_rejects} select line from {rows}; insert into {self.rejected} from {rows}")
        self._has_late_rejects = True
        if self._contract.key:
            self._find_duplicates()

    def reject_refused(self, reasons: Mapping[int, str]) -> str:
        """Reject the lines that the database refused. Returns a relation of the duplicates that take their places."""
        engine, earlier = self._engine, self.duplicates
        refused = engine.arrow(pa.table({"line": list(reasons), "reason": list(reasons.values())}))
        self.reject(f"select line, ['the database refused it: ' || reason] from {refused}")
        promoted = f"select line from {earlier} except select line from {self.duplicates}"
        return engine.store("promoted", f"from {self._candidates} where line in ({promoted})")[0]

    def find_rejected_conflicts(self) -> None:
        """Mark each rejected row that has the key of a row to load, which it would overwrite once fixed.

        Call it when all rejects are known. `rejected` gains the columns first_line, which is that other row's, and
        conflict. Such a row also gets a warning among its reasons.
        """
        key, others = commas(self._contract.key_values), "(select 0::bigint as line, line as first_line limit 0)"
        if key and self.count(self.rejected):
            others = f"""(
                select r.line, w.line as first_line
                from (select line, {key} from {self.rows} semi join {self.rejected} using (line)) r
                join {self.to_load} w using ({key})
            )"""
        warning = "'conflicts with line ' || first_line || ', which has the same key: loading this row overwrites it'"
        self.rejected, _ = self._engine.store(
            "rejected",
            f"""
            select line, if(conflict, list_append(reasons, {warning}), reasons) as reasons, first_line, conflict
            from (select *, first_line is not null as conflict from {self.rejected} left join {others} using (line))
            """,
        )

    def _find_duplicates(self) -> None:
        """Make `duplicates` anew: every valid row whose key an earlier valid row has.

        `first_line` is the line of the key's first row, and `conflict` says whether any value differs from that row's.
        """
        key, values = self._contract.key_values, self._contract.values
        valid = f"(from {self._candidates} anti join {self._late_rejects} using (line))"
        firsts = f"(from {valid} where line in (select min(line) from {valid} group by {commas(key)}))"
        conflict = any_of(f"d.{v} is distinct from f.{v}" for v in values)
        # They are sorted so that each batch reads only its own.
        self.duplicates, _ = self._engine.store(
            "duplicates",
            f"""
            select d.line, f.line as first_line, {conflict} as conflict
            from {valid} d join {firsts} f on {all_of(f"d.{k} = f.{k}" for k in key)}
            where d.line <> f.line
            order by d.line
            """,
        )


def _repeated_hashes(query: str, engine: Engine) -> pa.Table:
    """The hashes that a query gives more than once. NumPy sorts them in a quarter of the time of a GROUP BY."""
    (found,) = engine.run(query).fetchnumpy().values()
    found = np.asarray(found)
    found.sort()
    twice = np.unique(found[1:][found[1:] == found[:-1]])
    return pa.table({"h": pa.Array.from_buffers(pa.uint64(), len(twice), [None, pa.py_buffer(twice)])})
