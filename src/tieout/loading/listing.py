"""Listing the rows that a load's report shows: the first that were rejected, duplicates, overwritten, and so on."""

from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.loading.account import Account
from tieout.loading.contract import Contract
from tieout.model.loads import Change, LoadedRow, OverwrittenRow
from tieout.sources.table import Numbered

_REPEATS = "['repeats the key of line ' || first_line || if(conflict, ', with other values', '')]"


def needing_attention(account: Account, failed: str) -> str:
    """SQL for the line and reasons of every rejected, conflicting, missing or altered row."""
    return f"""(
        select line, reasons from {account.rejected}
        union all select line, {_REPEATS} from {account.duplicates} where conflict
        union all select line, reasons from {failed}
    )"""


def first_rows(
    account: Account,
    failed: str,
    source: Numbered,
    contract: Contract,
    engine: Engine,
    *,
    most: int,
    loaded: str | None,
) -> list[LoadedRow]:
    """The first `most` rows of each outcome, such as rejected or duplicate, in line order with their original text.

    `failed` is a relation of the rows that the database did not hold, and `loaded` one of the loaded rows, if those are
    to be listed too.
    """
    kinds = [
        f"select *, 'rejected' as outcome from {account.rejected}",
        *(
            f"select *, 'duplicate' as outcome, {_REPEATS} as reasons from {account.duplicates} where {which}"
            for which in ("conflict", "not conflict")
        ),
        f"select line, 'missing' as outcome, reasons from {failed} where state = 'missing'",
        f"select line, 'altered' as outcome, reasons from {failed} where state <> 'missing'",
    ]
    if loaded:
        kinds.append(f"select line, 'loaded' as outcome from {loaded}")
    chosen = " union all by name ".join(f"({kind} order by line limit {most})" for kind in kinds)
    found = engine.rows(f"""
        select line, outcome, c.reasons, first_line, conflict, [{commas(f"{v}::varchar" for v in contract.values)}]
        from {account.rows} join ({chosen}) c using (line)
        order by line
    """)
    texts = source.originals([line for line, *_ in found]) if found else {}
    rows = []
    for line, outcome, reasons, first_line, conflict, cells in found:
        values = dict(zip(contract.columns, cells, strict=True))
        rows.append(
            LoadedRow(
                line=line,
                outcome=outcome,
                reasons=tuple(reasons or ()),
                text=texts[line],
                key=tuple(values[name] for name in contract.key),
                values=values,
                first_line=first_line,
                conflict=bool(conflict),
            )
        )
    return rows


def first_overwritten(
    overwritten: str, account: Account, contract: Contract, engine: Engine, most: int
) -> list[OverwrittenRow]:
    """The first `most` overwritten rows, from a relation of lines and their changes."""
    key = commas(f"{value}::varchar" for value in contract.key_values)
    first = f"(from {overwritten} order by line limit {most})"
    found = engine.rows(f"select line, [{key}], changes from {account.rows} join {first} using (line) order by line")
    return [
        OverwrittenRow(
            line=line,
            key=tuple(key),
            changes=tuple(Change(column=change["name"], old=change["old"], new=change["new"]) for change in changes),
        )
        for line, key, changes in found
    ]
