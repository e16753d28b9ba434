"""A first contract for a file. Each column gets the type that most of its values have, so that dirt decides nothing."""

import json
import re
from dataclasses import dataclass
from itertools import chain, combinations

from tieout.engine import Engine
from tieout.engine.sql import commas, matches
from tieout.equality import amounts, names, numbers, shapes
from tieout.equality.shapes import Reading, Shape, patterns
from tieout.loading import evidence, incoming, rejects, values
from tieout.loading.contract import NUMBERS, Rules, TypeName
from tieout.model import truth
from tieout.model.errors import TieoutError
from tieout.model.wording import counted, printable
from tieout.sources.numbered import open_numbered
from tieout.sources.table import Spec

_LEAST_FITTING = 0.6  # of a column's values, for a type other than text
_LEAST_DISTINCT = 0.8  # of the rows, for a key that is named like one
_MOST_PLACES = 18
_MOST_CHOICES = 8
_MOST_KEY_PARTS_TRIED = 6
_KEY_NAME = re.compile(r"(?i)(^|[\W_])(ref|reference|key|code|no|nr|number|sku|uuid)$")
_CURRENCY_NAME = re.compile(r"(?i)(^|[\W_])(currency|ccy|curr)([\W_]?code)?$")


@dataclass
class _Column:
    name: str
    cell: str
    filled: int
    distinct: int
    type: TypeName = "text"
    fitting: int = 0
    places: int = 0
    has_currency_signs: bool = False
    ambiguous: bool = False


def draft(spec: Spec, engine: Engine) -> str:
    source = open_numbered(spec, engine)
    texts = {name: text for name, text in incoming.texts_of(source).items() if name not in rejects.OWN_COLUMNS}
    if not texts:
        raise TieoutError(f"{spec.label} has no columns to draft a contract from")
    cells = commas(f"{values.trimmed(text)} as c{place}" for place, text in enumerate(texts.values()))
    relation, rows = engine.store("cells", f"select {cells} from {source.table.relation} where fault is null")
    columns = [_profiled(name, f"c{place}", relation, engine) for place, name in enumerate(texts)]
    key, repeats = _key(columns, relation, rows, engine)
    currency = next((c.name for c in columns if c.type == "text" and _CURRENCY_NAME.search(c.name)), None)
    lines = [
        f"# Drafted from {printable(spec.label)} ({counted(source.rows, 'row')}). Check the key and the types.",
        f"key: [{commas(_word(column.name) for column in key)}]"
        + f"  # repeated in {counted(repeats, 'row')}" * bool(repeats),
        "columns:",
    ]
    for column in columns:
        stated = [f"type: {column.type}", *["required: true"] * (column in key)]
        stated += [f"places: {column.places}"] * (column.type == "decimal")
        if currency and column not in key and (column.type == "decimal" or column.has_currency_signs):
            stated.append(f"currency_column: {_word(currency)}")
        remarks = "; ".join(_remarks(column, relation, engine))
        lines.append(f"  {_word(column.name)}: {{{commas(stated)}}}" + f"  # {printable(remarks)}" * bool(remarks))
    return "\n".join(lines) + "\n"


def _profiled(name: str, cell: str, relation: str, engine: Engine) -> _Column:
    counts = f"(select {cell} as t, count(*) as n from {relation} where t is not null group by t)"
    spelt, distinct = engine.store("spelt", f"select t, n, {amounts.undressed('t')} as bare from {counts}")
    tests = {
        "true": "true",
        "email": f"{values.parse('t', Rules(type='email'), None).value} is not null",
        "boolean": f"lower(t) in {tuple(word for word in chain(*truth.LOADED) if not word.isdigit())}",
        "date": matches("t", *patterns(shapes.TIMES)),
        "decimal": matches("bare", *patterns(shapes.NUMBERS)),
        "clock": f"{matches('t', *patterns(shapes.TIMES))} and contains(t, ':')",
        # Postcodes, telephone and card numbers: as numbers they would lose a zero, a plus or their spaces.
        "code": matches("t", "0[0-9]+", "[+][0-9]{7,}", "[0-9]{19,}"),
        "sign": f"bare is not null and {matches('t', f'.*{amounts.SIGN}.*')}",
    }
    sums = engine.row(
        f"select {commas(f'coalesce(sum(n) filter ({test}), 0)' for test in tests.values())} from {spelt}"
    )
    found = dict(zip(tests, sums, strict=True))
    column = _Column(name, cell, found["true"], distinct)
    kinds: list[TypeName] = ["email", "boolean", "date", "decimal"]
    best = max(kinds, key=lambda kind: found[kind])
    if found[best] > _LEAST_FITTING * column.filled and not (best == "decimal" and found["code"]):
        column.type = "timestamp" if best == "date" and found["clock"] else best
        column.has_currency_signs = best == "decimal" and bool(found["sign"])
        _measure(column, spelt, engine)
    engine.drop(spelt)
    return column


def _measure(column: _Column, spelt: str, engine: Engine) -> None:
    """Its places, and how many of its values a load would take."""
    (choice,) = evidence.agreed([("t", Rules(type=column.type))], spelt, engine)
    if column.type == "decimal":
        number = numbers.plain("bare", Reading(shapes.NUMBERS | Shape.OTHER, choice or "."))
        places = numbers.digits_of("x", exponents=True)[1]
        most = f"max(greatest({places}, strlen(regexp_extract(x, '[.]([0-9]+)$', 1))))"
        column.places = min(engine.value(f"select {most} from (select {number} as x from {spelt})") or 0, _MOST_PLACES)
        column.type = "decimal" if column.places else "integer"
    stated = Rules(type="decimal", places=column.places) if column.places else Rules(type=column.type)
    parse = values.parse("t", stated, choice)
    open = ("bare", shapes.EITHER_MARK) if column.type in NUMBERS else ("t", Shape.EITHER_FIRST)
    ambiguous = "false" if choice else matches(open[0], *patterns(open[1]))
    column.fitting, column.ambiguous = engine.row(
        f"select coalesce(sum(n) filter (v is not null), 0), coalesce(bool_or(v is null and {ambiguous}), false)"
        f" from (select *, {parse.value} as v from {spelt})"
    )


def _remarks(column: _Column, relation: str, engine: Engine) -> list[str]:
    if column.type != "text":
        remarks = [f"{counted(column.filled - column.fitting, 'value')} would be rejected"] * (
            column.fitting < column.filled
        )
        choice = 'decimal_mark: "." or ","' if column.type in NUMBERS else "date_order: dmy or mdy"
        return remarks + [f"state {choice}"] * column.ambiguous
    if not 0 < column.distinct <= min(_MOST_CHOICES, column.filled // 2):
        return []
    # Which of them are right, only the user knows.
    seen = engine.rows(
        f"select mode({column.cell}) from {relation} where {column.cell} is not null"
        f" group by lower({column.cell}) order by count(*) desc, 1"
    )
    return [f"perhaps allowed: [{commas(_word(word) for (word,) in seen)}]"]


def _key(columns: list[_Column], relation: str, rows: int, engine: Engine) -> tuple[list[_Column], int]:
    """The key, and the number of rows that repeat it."""
    usable = [c for c in columns if c.type not in ("decimal", "boolean") and c.filled >= _LEAST_DISTINCT * rows]
    named = [c for c in usable if names.id_like(c.name) or _KEY_NAME.search(c.name)]
    different = engine.value(f"select count(*) from (select distinct * from {relation})")
    unique = [c for c in named + usable[:1] if c.distinct >= different]
    nearly = [c for c in named if c.distinct >= _LEAST_DISTINCT * rows]
    pairs = map(list, combinations((named + [c for c in usable if c not in named])[:_MOST_KEY_PARTS_TRIED], 2))

    def keys(parts: list[_Column]) -> int:
        return int(engine.value(f"select count(distinct row({commas(c.cell for c in parts)})) from {relation}"))

    single = unique or sorted(nearly, key=lambda c: -c.distinct) or [c for c in usable if c.distinct >= different]
    key = single[:1] or next((pair for pair in pairs if keys(pair) >= different), [])
    key = key or [c for c in columns if c.filled == rows] or columns[:1]
    return key, rows - keys(key)


def _word(text: str) -> str:
    plain = re.fullmatch(r"[^\W\d]\w*(?:[ -]\w+)*", text) and text.lower() not in ("null", "true", "false", "yes", "no")
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())
