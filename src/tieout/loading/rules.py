"""Judging every row against the contract, in the engine. No database is involved."""

import datetime as dt
import re
from collections.abc import Iterable, Iterator, Mapping

import duckdb

from tieout.engine import Engine, failure
from tieout.engine.batching import rows_within
from tieout.engine.sql import all_of, case, commas, let, literal, matches, parquet
from tieout.equality import amounts
from tieout.loading import evidence, values
from tieout.loading.contract import NUMBERS, TEXTS, TIMES, Contract, Rules
from tieout.loading.incoming import Incoming
from tieout.loading.values import VERBATIM, Branch
from tieout.model.types import TEXT
from tieout.model.wording import abridged

_LONGEST_QUOTE = 60
_MOST_BYTES_IN_MEMORY = 400 << 20
_MANY_ROWS = 5000  # with fewer, a look at the first ones would not pay
_looks_plain = re.compile(r"-?[0-9]+(?:[.][0-9]+)?|[0-9]{4}-..-..(?:.{9}(?:[.][0-9]+)?Z?)?").fullmatch
_THREE_DIGITS_LAST = "(?s).*[.,][0-9]{3}[^0-9]*"


def check(contract: Contract, engine: Engine) -> None:
    """Refuse what only the engine can tell is wrong with a contract."""
    for name, rules in contract.columns.items():
        probes = {
            "pattern": rules.pattern and matches("''", rules.pattern),
            "timezone": rules.timezone and f"timezone({literal(rules.timezone)}, timestamp '2000-01-01')::varchar",
        }
        for rule, probe in probes.items():
            try:
                if probe:
                    engine.value(f"select {probe}")
            except duckdb.Error as error:
                raise failure(f"the contract's {rule} for '{name}' is not valid", error) from error


def judge(incoming: Incoming, contract: Contract, engine: Engine) -> tuple[str, dict[str, str]]:
    """A relation of each row's line, values and reasons against it (NULL if none), and what was settled for them.

    Most rows are written plainly and break no rule. The others are gathered first, as the thorough
    reading costs the engine nearly as much for one row among thousands as for all of them.
    """
    engine.stage("Checking the rows")
    contract = contract.with_first_year(incoming.first_year)
    # In the other columns no plain cell needs evidence, so it is gathered only if another cell does.
    is_cheap = incoming.source.rows < _MANY_ROWS or incoming.settled is not None
    early = [name for name, rules in contract.columns.items() if is_cheap or rules.type in TIMES or rules.digits[1] > 2]
    settled = evidence.settle(early, incoming, contract, engine) | dict.fromkeys(sorted(incoming.verbatim), VERBATIM)
    sifted = _kept(_sifted(incoming, contract, settled, _dressed(incoming, contract, engine)), incoming, engine)
    plain = f"select line, {commas(contract.values)}, null::varchar[] as reasons from {sifted} where is_plain"
    others, count = engine.store("others", f"select line, fault, cells from {sifted} where not is_plain")
    if not count:
        return f"({plain})", settled
    odd = _odd_columns(others, contract, settled, engine)
    settled |= evidence.settle([name for name in odd if odd[name] and name not in early], incoming, contract, engine)
    judged, _ = engine.store("judged", _judged(others, odd, contract, settled))
    engine.drop(others)
    return f"({plain} union all from {judged})", settled


def _kept(query: str, incoming: Incoming, engine: Engine) -> str:
    """Rows that would not stay in memory go to Parquet, which costs less than the engine's own spilling."""
    cells = [(cell, TEXT) for cell in incoming.cells.values()]
    rows = incoming.source.rows
    if rows < _MANY_ROWS or rows <= (fitting := rows_within(_MOST_BYTES_IN_MEMORY, cells, incoming.relation, engine)):
        return engine.store("sifted", query)[0]
    file = engine.scratch(".parquet")
    layout = f"compression uncompressed, dictionary_size_limit 0, row_group_size {max(2048, fitting // 64)}"
    engine.run(f"copy ({query}) to {literal(str(file))} ({layout}); set parquet_metadata_cache = true")
    return parquet(file)


def _odd_columns(rows: str, contract: Contract, settled: Mapping[str, str], engine: Engine) -> dict[str, bool]:
    """The columns in which some cell is not plain, and whether one such could be an ambiguous number."""
    cells = {name: f"cells[{place}]" for place, name in enumerate(contract.columns, 1)}
    found = commas(
        f"bool_or({matches(cell, _THREE_DIGITS_LAST) if contract.columns[name].type in NUMBERS else 'false'})"
        f" filter (({values.parse(cell, contract.columns[name], settled.get(name)).quick}) is null)"
        for name, cell in cells.items()
    )
    doubts = engine.row(f"select {found} from {rows}")
    return {name: doubt for name, doubt in zip(contract.columns, doubts, strict=True) if doubt is not None}


def _dressed(incoming: Incoming, contract: Contract, engine: Engine) -> set[str]:
    """The columns of a large file whose first cells make it worth trimming all, and trying the usual spellings."""
    names = [name for name, rules in contract.columns.items() if not rules.currency_column]
    if not names or incoming.source.rows < _MANY_ROWS:
        return set()
    first = engine.rows(f"select {commas(incoming.cells[name] for name in names)} from {incoming.relation} limit 100")
    columns = zip(names, zip(*first, strict=True), strict=True)
    return {name for name, cells in columns if sum(_looks_dressed(cell, contract.columns[name]) for cell in cells) >= 5}


def _looks_dressed(cell: str | None, rules: Rules) -> bool:
    return bool(cell and (not _looks_plain(cell) if rules.type in NUMBERS + TIMES else cell != cell.strip()))


def _sifted(incoming: Incoming, contract: Contract, settled: Mapping[str, str], dressed: set[str]) -> str:
    texts, parsed, tests = [], [], ["fault is null"]
    for name, rules in contract.columns.items():
        text, value = _text(name, contract), contract.value(name)
        bare = values.trimmed if name in dressed - incoming.verbatim else values.unless_among
        texts.append(f"{bare(incoming.cells[name], contract.null_words(name))} as {text}")
        parse = values.parse(text, rules, settled.get(name))
        parsed.append(f"coalesce({parse.quick}, {parse.usual if name in dressed else 'null'}) as {value}")
        fits = all_of([f"{value} is not null", *(f"not ({test})" for test, _ in _broken(name, contract))])
        tests.append(fits if contract.requires(name) else f"({text} is null or {fits})")
        if contract.requires(name) and name in incoming.verbatim:
            tests.append(f"{values.trimmed(text)} is not null")
    relation = f"(select *, {commas(parsed)} from (select line, fault, {commas(texts)} from {incoming.relation}))"
    cells = commas(_text(name, contract) for name in contract.columns)
    return (
        f"select line, {commas(contract.values)}, is_plain, fault, if(is_plain, null, [{cells}]) as cells"
        f" from (select *, if({all_of(tests)}, true, false) as is_plain from {relation})"
    )


def _judged(rows: str, odd: Iterable[str], contract: Contract, settled: Mapping[str, str]) -> str:
    texts, parsed, problems = [], [], []
    readings, read = _readings(odd, contract, settled)
    for place, (name, rules) in enumerate(contract.columns.items(), 1):
        text, value = _text(name, contract), contract.value(name)
        is_verbatim = settled.get(name) == VERBATIM
        bare = values.unless_among if is_verbatim else values.trimmed
        texts.append(f"{bare(f'cells[{place}]', contract.null_words(name))} as {text}")
        if contract.requires(name):
            empty = f"{values.trimmed(text) if is_verbatim else text} is null"
            problems.append(case((empty, literal(f"{name}: is required, and is empty"))))
        faults = [(f"{value} is not null and {test}", literal(fault)) for test, fault in _broken(name, contract)]
        if name in read:
            found = f"{read[name]}.value"
            faults.insert(0, (f"{value} is null and {text} is not null", f"{read[name]}.fault"))
            if other := rules.currency_column:  # a plain amount has no sign
                foreign = literal(f"is in another currency than the column '{other}' says")
                faults.append((f"{value} is not null and {read[name]}.is_foreign", foreign))
        else:
            found = values.parse(text, rules, settled.get(name)).quick
        parsed.append(f"{_as_listed(found, rules)} as {value}")
        problems += [
            case((test, f"{literal(f'{name}: ')} || {_quoted(text)} || ' ' || {fault}")) for test, fault in faults
        ]
    names = [f"p{number}" for number in range(len(problems))]
    reasons = case(
        ("fault is not null", "[fault]"),
        (all_of(f"{name} is null" for name in names), "null"),
        otherwise=f"list_filter([{commas(names)}], lambda p: p is not null)",
    )
    relation = f"(select {commas(['*', *readings])} from (select line, fault, {commas(texts)} from {rows}))"
    relation = f"(select *, {commas(parsed)} from {relation})"
    named = commas(f"{problem} as {name}" for problem, name in zip(problems, names, strict=True))
    return f"select line, {commas(contract.values)}, {reasons} as reasons from (select *, {named} from {relation})"


def _readings(odd: Iterable[str], contract: Contract, settled: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The thorough readings to select, and where among them each column's is.

    One takes the engine long to plan, so all columns that are read in the same way share it.
    """
    alike: dict[str, list[str]] = {}
    for name in odd:
        rules = contract.columns[name]
        parse = values.parse("cell", rules, settled.get(name))
        fault = case(*((test, literal(said)) for test, said in parse.faults), otherwise=literal(parse.otherwise))
        other = rules.currency_column
        foreign = amounts.contradicts("cell", _text(other, contract)) if other else "false"
        fields = f"'value': got, 'fault': if(got is null and cell is not null, {fault}, null), 'is_foreign': {foreign}"
        alike.setdefault(let("got", parse.value, f"{{{fields}}}"), []).append(name)
    readings: list[str] = []
    read: dict[str, str] = {}
    for number, (reading, names) in enumerate(alike.items()):
        cells = commas(_text(name, contract) for name in names)
        readings.append(f"list_transform([{cells}], lambda cell: {reading}) as read{number}")
        read |= {name: f"read{number}[{place}]" for place, name in enumerate(names, 1)}
    return readings, read


def _text(name: str, contract: Contract) -> str:
    return f"t{contract.value(name)}"


def _quoted(text: str) -> str:
    return f"'''' || if(length({text}) > {_LONGEST_QUOTE}, left({text}, {_LONGEST_QUOTE}) || '…', {text}) || ''''"


def _as_listed(value: str, rules: Rules) -> str:
    """Text takes the spelling of the one allowed value from which it differs only in case."""
    if not rules.allowed or rules.type not in TEXTS:
        return value
    allowed = f"[{commas(map(literal, rules.allowed))}]"
    folded = [word.lower() for word in rules.allowed]
    sole = commas(literal(word) if folded.count(word) == 1 else "null::varchar" for word in folded)
    respelt = f"coalesce({allowed}[list_position([{sole}], lower({value}))], {value})"
    return f"if(list_contains({allowed}, {value}), {value}, {respelt})"


def _broken(name: str, contract: Contract) -> Iterator[Branch]:
    """The rules that a value can break although it was read."""
    rules, value = contract.columns[name], contract.value(name)

    def constant(word: str) -> str:
        plain = rules.constant(word)
        if rules.timezone and dt.datetime.fromisoformat(word).tzinfo is None:
            return f"timezone('UTC', timezone({literal(rules.timezone)}, {literal(str(plain))}::timestamp))"
        return f"{literal(f'{plain:f}' if rules.type in NUMBERS else str(plain))}::{rules.sql_type}"

    if rules.allowed:
        choices = abridged(rules.allowed)
        yield f"not list_contains([{commas(map(constant, rules.allowed))}], {value})", f"is not on the list: {choices}"
    if rules.min is not None:
        yield f"{value} < {constant(rules.min)}", f"is below the minimum of {rules.min}"
    if rules.max is not None:
        yield f"{value} > {constant(rules.max)}", f"is above the maximum of {rules.max}"
    if rules.min_length is not None:
        yield f"length({value}) < {rules.min_length}", f"is shorter than {rules.min_length} characters"
    if rules.max_length is not None:
        yield f"length({value}) > {rules.max_length}", f"is longer than {rules.max_length} characters"
    if rules.pattern:
        yield f"not {matches(value, rules.pattern)}", f"does not match {rules.pattern}"
