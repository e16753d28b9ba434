"""Parsing every row of a file and checking it against the contract's rules, in the engine. No database is involved."""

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
from tieout.loading.values import VERBATIM, Branch, Incoming
from tieout.model.types import TEXT
from tieout.model.wording import abridged

_LONGEST_QUOTE = 60
_MOST_BYTES_IN_MEMORY = 400 << 20
_MANY_ROWS = 5000  # with fewer, a look at the first ones would not pay
_looks_plain = re.compile(r"-?[0-9]+(?:[.][0-9]+)?|[0-9]{4}-..-..(?:.{9}(?:[.][0-9]+)?Z?)?").fullmatch
_THREE_DIGITS_LAST = "(?s).*[.,][0-9]{3}[^0-9]*"


def check(contract: Contract, engine: Engine) -> None:
    """Raise for a pattern or a time zone in the contract that the engine does not accept."""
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
    """Parse and check all rows. Returns a relation of them, and each column's decimal mark or date order.

    The relation has each row's line, its values, and the reasons to reject it, which are NULL for a valid row. Most
    rows are written plainly and break no rule, so a quick pass takes those. The others are gathered for a thorough
    pass, which costs the engine nearly as much for one row among thousands as for all of them.
    """
    engine.stage("Checking the rows")
    contract = contract.with_first_year(incoming.first_year)
    # In the other columns no plain cell needs evidence, so it is gathered only if another cell does.
    is_cheap = incoming.source.rows < _MANY_ROWS or incoming.settled is not None
    early = [name for name, rules in contract.columns.items() if is_cheap or rules.type in TIMES or rules.digits[1] > 2]
    settled = evidence.settle(early, incoming, contract, engine) | dict.fromkeys(sorted(incoming.verbatim), VERBATIM)
    formatted = _formatted_columns(incoming, contract, engine)
    rows = _store_rows(_quick_pass_query(incoming, contract, settled, formatted), incoming, engine)
    plain = f"select line, {commas(contract.values)}, null::varchar[] as reasons from {rows} where is_plain"
    others, count = engine.store("others", f"select line, fault, cells from {rows} where not is_plain")
    if not count:
        return f"({plain})", settled
    to_parse = _columns_to_parse(others, contract, settled, engine)
    late = [name for name, may_be_ambiguous in to_parse.items() if may_be_ambiguous and name not in early]
    settled |= evidence.settle(late, incoming, contract, engine)
    judged, _ = engine.store("judged", _thorough_pass_query(others, to_parse, contract, settled))
    engine.drop(others)
    return f"({plain} union all from {judged})", settled


def _store_rows(query: str, incoming: Incoming, engine: Engine) -> str:
    """Run a query about all the file's rows, and return a relation of its result.

    Rows that would not stay in memory go to Parquet, which costs less than the engine's own spilling.
    """
    cells = [(cell, TEXT) for cell in incoming.cells.values()]
    rows = incoming.source.rows
    if rows < _MANY_ROWS or rows <= (fitting := rows_within(_MOST_BYTES_IN_MEMORY, cells, incoming.relation, engine)):
        return engine.store("checked", query)[0]
    file = engine.scratch(".parquet")
    layout = f"compression uncompressed, dictionary_size_limit 0, row_group_size {max(2048, fitting // 64)}"
    engine.run(f"copy ({query}) to {literal(str(file))} ({layout}); set parquet_metadata_cache = true")
    return parquet(file)


def _columns_to_parse(rows: str, contract: Contract, settled: Mapping[str, str], engine: Engine) -> dict[str, bool]:
    """The names of the columns with a cell that the quick pass could not parse, each mapped to a flag.

    The flag says whether such a cell may be a number like 1,234, which needs the column's decimal mark.
    """
    cells = {name: f"cells[{position}]" for position, name in enumerate(contract.columns, 1)}
    found = commas(
        f"bool_or({matches(cell, _THREE_DIGITS_LAST) if contract.columns[name].type in NUMBERS else 'false'})"
        f" filter (({values.parse(cell, contract.columns[name], settled.get(name)).quick}) is null)"
        for name, cell in cells.items()
    )
    ambiguous = engine.row(f"select {found} from {rows}")
    return {name: each for name, each in zip(contract.columns, ambiguous, strict=True) if each is not None}


def _formatted_columns(incoming: Incoming, contract: Contract, engine: Engine) -> set[str]:
    """The columns of a large file that often have padding, or spellings like `$1,234.50`, in their first 100 cells.

    For these it pays to trim every cell and to try the usual spellings in the quick pass.
    """
    names = [name for name, rules in contract.columns.items() if not rules.currency_column]
    if not names or incoming.source.rows < _MANY_ROWS:
        return set()
    first = engine.rows(f"select {commas(incoming.cells[name] for name in names)} from {incoming.relation} limit 100")
    columns = zip(names, zip(*first, strict=True), strict=True)
    return {
        name for name, cells in columns if sum(_looks_formatted(cell, contract.columns[name]) for cell in cells) >= 5
    }


def _looks_formatted(cell: str | None, rules: Rules) -> bool:
    """Whether a cell is a number or date that is not written plainly, or is other text with space around it."""
    return bool(cell and (not _looks_plain(cell) if rules.type in NUMBERS + TIMES else cell != cell.strip()))


def _quick_pass_query(incoming: Incoming, contract: Contract, settled: Mapping[str, str], formatted: set[str]) -> str:
    """SQL for each row's line and values, and `is_plain`: whether all its cells were parsed and meet their rules.

    Any other row keeps the reader's `fault`, and its texts as the list `cells`.
    """
    texts, parsed, tests = [], [], ["fault is null"]
    for name, rules in contract.columns.items():
        text, value = _text_alias(name, contract), contract.value(name)
        bare = values.trimmed if name in formatted - incoming.verbatim else values.unless_among
        texts.append(f"{bare(incoming.cells[name], contract.null_words(name))} as {text}")
        parse = values.parse(text, rules, settled.get(name))
        parsed.append(f"coalesce({parse.quick}, {parse.usual if name in formatted else 'null'}) as {value}")
        fits = all_of([f"{value} is not null", *(f"not ({test})" for test, _ in _rule_violations(name, contract))])
        tests.append(fits if contract.requires(name) else f"({text} is null or {fits})")
        if contract.requires(name) and name in incoming.verbatim:
            tests.append(f"{values.trimmed(text)} is not null")
    relation = f"(select *, {commas(parsed)} from (select line, fault, {commas(texts)} from {incoming.relation}))"
    cells = commas(_text_alias(name, contract) for name in contract.columns)
    return f"""
        select line, {commas(contract.values)}, is_plain, fault, if(is_plain, null, [{cells}]) as cells
        from (select *, if({all_of(tests)}, true, false) as is_plain from {relation})
    """


def _thorough_pass_query(rows: str, to_parse: Iterable[str], contract: Contract, settled: Mapping[str, str]) -> str:
    """SQL for the line, the values and the reasons to reject of each row that the quick pass left."""
    texts, parsed, problems = [], [], []
    parsers, results = _shared_parsers(to_parse, contract, settled)
    for position, (name, rules) in enumerate(contract.columns.items(), 1):
        text, value = _text_alias(name, contract), contract.value(name)
        is_verbatim = settled.get(name) == VERBATIM
        bare = values.unless_among if is_verbatim else values.trimmed
        texts.append(f"{bare(f'cells[{position}]', contract.null_words(name))} as {text}")
        if contract.requires(name):
            empty = f"{values.trimmed(text) if is_verbatim else text} is null"
            problems.append(case((empty, literal(f"{name}: is required, and is empty"))))
        faults = [
            (f"{value} is not null and {test}", literal(fault)) for test, fault in _rule_violations(name, contract)
        ]
        if name in results:
            found = f"{results[name]}.value"
            faults.insert(0, (f"{value} is null and {text} is not null", f"{results[name]}.fault"))
            if other := rules.currency_column:  # a plain amount has no sign
                foreign = literal(f"is in another currency than the column '{other}' says")
                faults.append((f"{value} is not null and {results[name]}.is_foreign", foreign))
        else:
            found = values.parse(text, rules, settled.get(name)).quick
        parsed.append(f"{_spelt_as_allowed(found, rules)} as {value}")
        problems += [
            case((test, f"{literal(f'{name}: ')} || {_quoted(text)} || ' ' || {fault}")) for test, fault in faults
        ]
    names = [f"p{number}" for number in range(len(problems))]
    reasons = case(
        ("fault is not null", "[fault]"),
        (all_of(f"{name} is null" for name in names), "null"),
        otherwise=f"list_filter([{commas(names)}], lambda p: p is not null)",
    )
    relation = f"(select {commas(['*', *parsers])} from (select line, fault, {commas(texts)} from {rows}))"
    relation = f"(select *, {commas(parsed)} from {relation})"
    named = commas(f"{problem} as {name}" for problem, name in zip(problems, names, strict=True))
    return f"select line, {commas(contract.values)}, {reasons} as reasons from (select *, {named} from {relation})"


def _shared_parsers(
    to_parse: Iterable[str], contract: Contract, settled: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """The SQL expressions that parse some columns thoroughly, and SQL for each column's result among them.

    A result is a struct of `value`, `fault` and `is_foreign` (its currency sign contradicts the currency column). Such
    an expression takes the engine long to plan, so all columns that are read in the same way share one.
    """
    alike: dict[str, list[str]] = {}
    for name in to_parse:
        rules = contract.columns[name]
        parse = values.parse("cell", rules, settled.get(name))
        fault = case(*((test, literal(message)) for test, message in parse.faults), otherwise=literal(parse.otherwise))
        other = rules.currency_column
        foreign = amounts.contradicts("cell", _text_alias(other, contract)) if other else "false"
        fields = f"'value': got, 'fault': if(got is null and cell is not null, {fault}, null), 'is_foreign': {foreign}"
        alike.setdefault(let("got", parse.value, f"{{{fields}}}"), []).append(name)
    parsers: list[str] = []
    results: dict[str, str] = {}
    for number, (parser, names) in enumerate(alike.items()):
        cells = commas(_text_alias(name, contract) for name in names)
        parsers.append(f"list_transform([{cells}], lambda cell: {parser}) as read{number}")
        results |= {name: f"read{number}[{position}]" for position, name in enumerate(names, 1)}
    return parsers, results


def _text_alias(name: str, contract: Contract) -> str:
    """The alias of a column's unparsed text in the engine: tv0, tv1 and so on."""
    return f"t{contract.value(name)}"


def _quoted(text: str) -> str:
    """SQL for a cell's text as a message shows it: in quotes, and cut short."""
    return f"'''' || if(length({text}) > {_LONGEST_QUOTE}, left({text}, {_LONGEST_QUOTE}) || '…', {text}) || ''''"


def _spelt_as_allowed(value: str, rules: Rules) -> str:
    """SQL for a text in the spelling of the one allowed value from which it differs only in case: `usd` as `USD`."""
    if not rules.allowed or rules.type not in TEXTS:
        return value
    allowed = f"[{commas(map(literal, rules.allowed))}]"
    folded = [word.lower() for word in rules.allowed]
    sole = commas(literal(word) if folded.count(word) == 1 else "null::varchar" for word in folded)
    respelt = f"coalesce({allowed}[list_position([{sole}], lower({value}))], {value})"
    return f"if(list_contains({allowed}, {value}), {value}, {respelt})"


def _rule_violations(name: str, contract: Contract) -> Iterator[Branch]:
    """For each rule of a column, such as `min`, SQL for whether a parsed value breaks it, and the message if so."""
    rules, value = contract.columns[name], contract.value(name)

    def constant(word: str) -> str:
        """SQL for a rule's value in the column's type. A time with no offset is taken in the column's zone, if any."""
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
