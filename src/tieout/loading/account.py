"""The account of one file: which rows are rejected, which repeat a key, and which are to be loaded."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from tieout.engine import Engine
from tieout.engine.sql import all_of, any_of, commas
from tieout.loading.contract import Contract

_KEYS_AT_A_TIME = 16_000_000


class Account:
    """Its relations, of which each row of the file is in exactly one:

    rejected    line, reasons
    duplicates  line, first_line, conflict
    wanted      line, and the values of each key's first valid row; without a key, of every valid row
    """

    def __init__(self, rows: str, count: int, contract: Contract, engine: Engine) -> None:
        self.rows, self._contract, self._engine = rows, contract, engine
        self.rejected, _ = engine.store("rejected", f"select line, reasons from {self.rows} where reasons is not null")
        self._refused, _ = engine.store("refused", "select 0::bigint as line limit 0")
        self._any_refused = False
        engine.stage("Looking for repeated keys")
        if not contract.key:
            nothing = "select 0::bigint as line, line as first_line, false as conflict limit 0"
            self._candidates, self.duplicates = f"(from {self.valid} limit 0)", engine.store("duplicates", nothing)[0]
            return
        # A shared hash only makes a row a suspect; the keys themselves decide.
        hash = f"hash({commas(contract.key_values)})"
        shares = count // _KEYS_AT_A_TIME + 1
        repeated, _ = engine.store("repeated", "select 0::ubigint as h limit 0")
        for share in range(shares):
            hashes = f"select {hash} as h from {self.rows} where reasons is null and h % {shares} = {share}"
            engine.run(f"insert into {repeated} from {engine.arrow(_repeated(hashes, engine))}")
        self._candidates, _ = engine.store("suspects", f"from {self.valid} where {hash} in (from {repeated})")
        self._find_duplicates()

    @property
    def valid(self) -> str:
        """The rows that are not rejected: the wanted ones and the duplicates."""
        refused = f" and line not in (from {self._refused})" * self._any_refused
        return f"(select * exclude (reasons) from {self.rows} where reasons is null{refused})"

    @property
    def wanted(self) -> str:
        # An anti join would go through all duplicates for each batch's range of lines.
        joined = f"{self.valid} v left join {self.duplicates} d on v.line = d.line"
        return f"(select v.* from {joined} where d.line is null)"

    def count(self, relation: str) -> int:
        return int(self._engine.value(f"select count(*) from {relation}"))

    def _find_duplicates(self) -> None:
        key, values = self._contract.key_values, self._contract.values
        valid = f"(from {self._candidates} anti join {self._refused} using (line))"
        firsts = f"(from {valid} where line in (select min(line) from {valid} group by {commas(key)}))"
        conflict = any_of(f"d.{v} is distinct from f.{v}" for v in values)
        self.duplicates, _ = self._engine.store(
            "duplicates",
            f"select d.line, f.line as first_line, {conflict} as conflict"
            f" from {valid} d join {firsts} f on {all_of(f'd.{k} = f.{k}' for k in key)} where d.line <> f.line"
            " order by d.line",  # so that each batch reads only its own
        )

    def reject(self, query: str) -> None:
        """Reject valid rows after all. The query gives each one's line, and a list of reasons."""
        engine = self._engine
        rows, count = engine.store("late_rejects", query)
        if not count:
            return
        engine.run(f"insert into {self._refused} select line from {rows}; insert into {self.rejected} from {rows}")
        self._any_refused = True
        if self._contract.key:
            self._find_duplicates()

    def find_rejected_conflicts(self) -> None:
        """Once all rejects are known, mark those whose key another row has: fixed and loaded, they overwrite it.

        `rejected` gains the columns first_line, which is that other row's, and conflict.
        """
        key, others = commas(self._contract.key_values), "(select 0::bigint as line, line as first_line limit 0)"
        if key and self.count(self.rejected):
            others = f"""(
                select r.line, w.line as first_line
                from (select line, {key} from {self.rows} semi join {self.rejected} using (line)) r
                join {self.wanted} w using ({key})
            )"""
        warning = "'conflicts with line ' || first_line || ', which has the same key: loading this row overwrites it'"
        self.rejected, _ = self._engine.store(
            "rejected",
            f"""
            select line, if(conflict, list_append(reasons, {warning}), reasons) as reasons, first_line, conflict
            from (select *, first_line is not null as conflict from {self.rejected} left join {others} using (line))
            """,
        )

    def refuse(self, reasons: Mapping[int, str]) -> str:
        """Reject rows that the database would not take. Gives the rows to which their keys now fall."""
        engine, earlier = self._engine, self.duplicates
        refused = engine.arrow(pa.table({"line": list(reasons), "reason": list(reasons.values())}))
        self.reject(f"select line, ['the database refused it: ' || reason] from {refused}")
        heirs = f"select line from {earlier} except select line from {self.duplicates}"
        return engine.store("heirs", f"from {self._candidates} where line in ({heirs})")[0]


def _repeated(hashes: str, engine: Engine) -> pa.Table:
    """Sorting them takes a quarter of the time that the engine would take to group them."""
    (found,) = engine.run(hashes).fetchnumpy().values()
    found = np.asarray(found)
    found.sort()
    twice = np.unique(found[1:][found[1:] == found[:-1]])
    return pa.table({"h": pa.Array.from_buffers(pa.uint64(), len(twice), [None, pa.py_buffer(twice)])})
