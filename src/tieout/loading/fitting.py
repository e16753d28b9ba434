"""Rejecting, before anything is written, the rows that an existing table could not hold as they are.

A quick test in the engine passes the values that surely fit their column. The database itself is asked what
it would make of each other value, so its own rules of rounding, cutting and converting decide.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import pyarrow as pa

from tieout.databases.writer import RowRefused, Writer
from tieout.databases.writer_columns import WriteColumn
from tieout.engine import Engine
from tieout.engine.sql import commas, literal
from tieout.loading import canonical
from tieout.loading.account import Account
from tieout.model.types import Family

_VALUES_AT_A_TIME = 20_000
_LONGEST_QUOTE = 60
_ANSWERS = pa.schema({"stored": pa.string(), "refusal": pa.string()})
# Two texts that a collation may take for equal, and the engine's SQL that makes such texts the same.
_FOLDINGS = (
    ("a", "A", "translate({}, 'ABCDEFGHIJKLMNOPQRSTUVWXYZ', 'abcdefghijklmnopqrstuvwxyz')"),
    ("é", "É", "lower({})"),
    ("e", "é", "strip_accents({})"),
    ("a", "a ", "rtrim({}, ' ')"),
)


def reject_misfits(account: Account, target: Writer, engine: Engine) -> None:
    """Reject each row with a value that its column would alter or refuse, or a key that the table takes for another."""
    if not target.exists:
        return
    engine.stage(f"Checking the values against {target.label}")
    canonical.install(target.columns, engine)
    queries = [query for column in target.columns for query in _misfit_queries(column, account.valid, target, engine)]
    if queries:
        numbered = " union all ".join(f"select *, {n} as n from ({query})" for n, query in enumerate(queries))
        account.reject(f"select line, list(reason order by n) from ({numbered}) group by line")
    if clashes := _clashing_keys_query(account.valid, target, engine):
        account.reject(clashes)


def reject_new_rows(account: Account, differences: str, target: Writer) -> str:
    """Reject the rows whose key is new, for a table that has NOT NULL columns which the load cannot fill.

    Returns SQL for the other differences, which are updates. Raises if all rows are new, as none could be loaded.
    """
    new = f"(from {differences} where state = 'missing')"
    if 0 < account.count(new) == account.count(account.to_load):
        raise target.cannot_insert()
    key, needed = commas(column.alias for column in target.key), commas(f"'{name}'" for name in target.unfilled)
    reason = f"the table has no row with this key, and the contract lacks what a new row needs: {needed}"
    account.reject(f"""
        select line, [{literal(reason)}]
        from {account.valid}
        semi join (select {key} from {account.valid} semi join {new} using (line)) using ({key})
    """)
    return f"(from {differences} where state <> 'missing')"


def _misfit_queries(column: WriteColumn, rows: str, target: Writer, engine: Engine) -> Iterator[str]:
    """Yield up to two queries for the line and reason of each row whose value does not fit a table's column.

    One finds NULLs that the table would fill with a number. The other finds values that it would alter or refuse, which
    the database is asked about here.
    """
    value, in_table = column.alias, f"the table's {column.stored.declared_type.lower()} column"
    if target.fills_null(column):
        reason = f"{column.name}: is empty, and {in_table} would put a number of its own there"
        yield f"select line, {literal(reason)} as reason from {rows} where {value} is null"
    if (fits := target.surely_fits(column)) == "true":
        return
    unsure, count = engine.store(
        "unsure_values", f"select distinct {value} from {rows} where {value} is not null and not ({fits})"
    )
    if not count:
        return
    shown = canonical.file_value(column) if column.family is Family.DECIMAL else f"{value}::varchar"  # 1.5, not 1.500
    reason = f"""
        {literal(f"{column.name}: ")} || {_quoted(shown)} || if(
            refusal is null,
            ' would become ' || {_quoted("stored")} || {literal(f" in {in_table}")},
            {literal(f" does not fit {in_table}: ")} || refusal
        )"""
    unfit, _ = engine.store("unfit", f"select {value}, '' as reason from {unsure} limit 0")
    for start in range(0, count, _VALUES_AT_A_TIME):
        values = engine.connection.sql(f"""
            select {value}, {target.sent_value(column)} as sent
            from {unsure}
            where rowid between {start} and {start + _VALUES_AT_A_TIME - 1}
        """).to_arrow_table()
        answers = pa.concat_tables(_ask_database(column, values["sent"].combine_chunks(), target))
        asked = engine.arrow(answers.append_column(value, values[value]))
        engine.run(f"""
            insert into {unfit} select {value}, {reason} from {asked}
            where {canonical.table_value("stored", column)} is distinct from {canonical.file_value(column)}
        """)
        engine.connection.unregister(asked)
    yield f"select line, reason from {rows} join {unfit} using ({value})"


def _ask_database(column: WriteColumn, values: pa.Array, target: Writer) -> Iterator[pa.Table]:
    """Yield tables with a row for each value, in order: what the column would have `stored`, or its `refusal`.

    A refused value is found by halving.
    """
    try:
        with target.raising_refusals():
            stored = target.would_store(column, values)
    except RowRefused as refusal:
        if len(values) == 1:
            yield pa.table([[None], [str(refusal)]], schema=_ANSWERS)
            return
    else:
        yield pa.table([stored, pa.nulls(len(stored), pa.string())], schema=_ANSWERS)
        return
    yield from _ask_database(column, values[: len(values) // 2], target)
    yield from _ask_database(column, values[len(values) // 2 :], target)


def _clashing_keys_query(rows: str, target: Writer, engine: Engine) -> str | None:
    """SQL for the line and reasons of the rows whose key the table takes for another key, as `A` for `a`.

    The other key may be the table's, or an earlier row's. None if the table tells all keys apart.
    """
    foldings = [_foldings(column, target) for column in target.key]
    if not (any(foldings) or any(map(canonical.is_normalized, target.key))):
        return None

    def exact_and_folded(texts: Iterable[str]) -> str:
        """SQL for a key as two lists of texts: `exact`, and `folded`, without what the collation ignores."""
        exact = list(texts)
        folded = list(exact)
        for position, templates in enumerate(foldings):
            for template in templates:
                folded[position] = template.format(folded[position])
        return f"[{commas(exact)}] as exact, [{commas(folded)}] as folded"

    texts = engine.name("table_keys")
    canonical.copy_texts(target, [column.stored.name for column in target.key], target.table, engine.connection, texts)
    cells = map(canonical.table_value, canonical.text_names(len(target.key)), target.key)
    table_keys = f"(select {exact_and_folded(cells)} from {texts})"
    as_typed = f"[{commas(f'{column.alias}::varchar' for column in target.key)}]"
    return f"""
        with file as (
            select line, {as_typed} as typed, {exact_and_folded(map(canonical.file_value, target.key))}
            from {rows}
        ), looked_up as (
            select *, exact in (select exact from {table_keys}) as in_table
            from file
            left join (select folded, min(exact) as table_key from {table_keys} group by folded) using (folded)
        ), grouped as (
            select *, first(line) over same as first_line, first(typed) over same as first_typed
            from looked_up
            window same as (partition by in_table, if(in_table, exact, folded) order by line)
        )
        select line, ['the table takes its key for the same as ' || if(
            table_key is not null and not in_table,
            {_quoted("array_to_string(table_key, ', ')")} || ', which it has',
            'that of line ' || first_line
        )]
        from grouped
        where (table_key is not null and not in_table) or typed <> first_typed
    """


def _foldings(column: WriteColumn, target: Writer) -> list[str]:
    """SQL templates that remove from a text what the column's collation ignores: case, accents or trailing spaces."""
    found = []
    for one, other, template in _FOLDINGS if column.is_text else ():
        with suppress(RowRefused), target.raising_refusals():  # the database's encoding may have no such letter
            if target.takes_for_equal(column, one, other):
                found.append(template)
    return found


def _quoted(text: str) -> str:
    """SQL for a text as a message shows it: in quotes and cut short, or NULL."""
    short = f"if(length({text}) > {_LONGEST_QUOTE}, left({text}, {_LONGEST_QUOTE}) || '…', {text})"
    return f"coalesce('''' || {short} || '''', 'NULL')"
