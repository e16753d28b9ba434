"""Rejecting, before anything is written, the rows that an existing table could not hold as they are.

A quick test in the engine passes the values that surely fit their column. The database itself is asked what
it would make of each other value, so its own rules of rounding, cutting and converting decide.
"""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

from tieout.databases.writer import Refused, Target
from tieout.engine import Engine
from tieout.engine.sql import commas, literal
from tieout.loading.account import Account
from tieout.loading.canonical import Canonical, copy_texts

_VALUES_AT_A_TIME = 20_000
_LONGEST_QUOTE = 60
_ANSWERS = pa.schema({"held": pa.string(), "refusal": pa.string()})
# Two texts that a collation may take for equal, and the engine's SQL that makes such texts the same.
_FOLDINGS = (
    ("a", "A", "translate({}, 'ABCDEFGHIJKLMNOPQRSTUVWXYZ', 'abcdefghijklmnopqrstuvwxyz')"),
    ("é", "É", "lower({})"),
    ("e", "é", "strip_accents({})"),
    ("a", "a ", "rtrim({}, ' ')"),
)


def reject_misfits(account: Account, target: Target, engine: Engine) -> None:
    """Reject each row with a value that its column would alter or refuse, or with a key that is another's there."""
    if not target.exists:
        return
    engine.stage(f"Checking the values against {target.label}")
    canonical = Canonical(target, engine)
    misfits = [query for name in target.contract.columns for query in _misfits(name, account, target, engine)]
    if misfits:
        numbered = " union all ".join(f"select *, {place} as place from ({q})" for place, q in enumerate(misfits))
        account.reject(f"select line, list(reason order by place) from ({numbered}) group by line")
    if clashes := _clashing_keys(account, target, canonical, engine):
        account.reject(clashes)


def _misfits(name: str, account: Account, target: Target, engine: Engine) -> Iterator[str]:
    """Queries for the line and the reason of each row whose value does not fit one column."""
    value, column = target.contract.value(name), f"the table's {target.declared[name].lower()} column"
    if target.fills_null(name):
        reason = f"{name}: is empty, and {column} would put a number of its own there"
        yield f"select line, {literal(reason)} as reason from {account.valid} where {value} is null"
    if (sure := target.surely_holds(name)) == "true":
        return
    doubtful, count = engine.store(
        "doubtful", f"select distinct {value} from {account.valid} where {value} is not null and not ({sure})"
    )
    if not count:
        return
    canonical = Canonical(target, engine)
    reason = f"""
        {literal(f"{name}: ")} || {_quoted(_plainly(name, target, canonical))} || if(
            refusal is null,
            ' would become ' || {_quoted("held")} || {literal(f" in {column}")},
            {literal(f" does not fit {column}: ")} || refusal
        )"""
    unfit, _ = engine.store("unfit", f"select {value}, '' as reason from {doubtful} limit 0")
    for start in range(0, count, _VALUES_AT_A_TIME):
        values = engine.connection.sql(
            f"select {value}, {target.sent(name)} as sent from {doubtful}"
            f" where rowid between {start} and {start + _VALUES_AT_A_TIME - 1}"
        ).to_arrow_table()
        answers = pa.concat_tables(_answers(name, values["sent"].combine_chunks(), target))
        asked = engine.arrow(answers.append_column(value, values[value]))
        engine.run(f"""
            insert into {unfit} select {value}, {reason} from {asked}
            where {canonical.held("held", name)} is distinct from {canonical.written(name)}
        """)
        engine.connection.unregister(asked)
    yield f"select line, reason from {account.valid} join {unfit} using ({value})"


def _answers(name: str, values: pa.Array, target: Target) -> Iterator[pa.Table]:
    """What the column would hold for each value, or why it refuses it. A refusal is found by halving."""
    try:
        with target.refusing():
            held = target.would_hold(name, values)
    except Refused as refusal:
        if len(values) == 1:
            yield pa.table([[None], [str(refusal)]], schema=_ANSWERS)
            return
    else:
        yield pa.table([held, pa.nulls(len(held), pa.string())], schema=_ANSWERS)
        return
    yield from _answers(name, values[: len(values) // 2], target)
    yield from _answers(name, values[len(values) // 2 :], target)


def _clashing_keys(account: Account, target: Target, canonical: Canonical, engine: Engine) -> str | None:
    """A query for the rows whose key the table takes for another, as `A` for `a`, unless it can take none so."""
    contract = target.contract
    foldings = {
        name: [sql for one, other, sql in _FOLDINGS if _equates(target, name, one, other)]
        for name in contract.key
        if contract.columns[name].sql_type == "VARCHAR"
    }
    if not any(foldings[name] or canonical.is_respelt(name) for name in foldings):
        return None

    def keys(texts: list[str]) -> str:
        folded = list(texts)
        for place, name in enumerate(contract.key):
            for sql in foldings.get(name, ()):
                folded[place] = sql.format(folded[place])
        return f"[{commas(texts)}] as exact, [{commas(folded)}] as folded"

    texts = engine.name("held_keys")
    copy_texts(target, engine.connection, texts, [target.names[name] for name in contract.key], target.table)
    held_keys = keys([canonical.held(f"c{place}", name) for place, name in enumerate(contract.key)])
    held = f"(select {held_keys} from {texts})"
    typed = f"[{commas(f'{value}::varchar' for value in contract.key_values)}]"
    return f"""
        with file as (
            select line, {typed} as typed, {keys([canonical.written(name) for name in contract.key])}
            from {account.valid}
        ), placed as (
            select *, exact in (select exact from {held}) as is_held
            from file left join (select folded, min(exact) as neighbour from {held} group by folded) using (folded)
        ), grouped as (
            select *, first(line) over same as first_line, first(typed) over same as first_typed from placed
            window same as (partition by is_held, if(is_held, exact, folded) order by line)
        )
        select line, ['the table takes its key for the same as ' || if(
            neighbour is not null and not is_held,
            {_quoted("array_to_string(neighbour, ', ')")} || ', which it has',
            'that of line ' || first_line
        )]
        from grouped where (neighbour is not null and not is_held) or typed <> first_typed
    """


def _equates(target: Target, name: str, one: str, other: str) -> bool:
    with suppress(Refused), target.refusing():  # the database's encoding may have no such letter
        return target.equates(name, one, other)
    return False


def _plainly(name: str, target: Target, canonical: Canonical) -> str:
    """SQL for the file's value as a message shows it: a decimal has no needless zeros."""
    is_decimal = target.contract.columns[name].type == "decimal"
    return canonical.written(name) if is_decimal else f"{target.contract.value(name)}::varchar"


def _quoted(text: str) -> str:
    short = f"if(length({text}) > {_LONGEST_QUOTE}, left({text}, {_LONGEST_QUOTE}) || '…', {text})"
    return f"coalesce('''' || {short} || '''', 'NULL')"
