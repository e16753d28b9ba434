"""Type inference gives one answer, whichever way it reaches it."""

from dataclasses import replace

import pytest

from tieout.engine import Engine
from tieout.engine.sql import commas, literal
from tieout.equality.inference import Inference, TextColumn, evidence, matching
from tieout.equality.text_formats import MACHINE_NUMBERS, TextFormat
from tieout.model.options import ReadOptions
from tieout.model.types import Family

LONG = 2 * matching.SAMPLE_ROWS
# The cells, then what they hold, their decimal mark, date order and digits.
COLUMNS = {
    "whole": (["7", "-120"], Family.DECIMAL, None, None, (4, 0)),
    "comma": (["1.234,5", "7,25"], Family.DECIMAL, ",", None, (4, 2)),
    "late_point": (["12"] * LONG + ["0.12345"], Family.DECIMAL, ".", None, (2, 5)),
    "late_word": (["12"] * LONG + ["twelve"], Family.TEXT, None, None, None),
    "bracketed": (["(3.25)", "10"], Family.TEXT, ".", None, None),  # numbers only against a typed column
    "days": (["25/04/2026", "03/04/2026"], Family.TIMESTAMP, None, "dmy", None),
    "weak_days": (["03/04/2026"] * LONG + ["25/04/2026"], Family.TIMESTAMP, None, None, None),
    "empty": ([], Family.TEXT, None, None, None),
}


@pytest.fixture
def engine():
    with Engine() as engine:
        yield engine


def table(engine, **columns):
    cells = commas(f"unnest([{commas(map(literal, each))}]::varchar[]) as {name}" for name, each in columns.items())
    return engine.store("cells", f"select {cells}")[0]


@pytest.mark.parametrize(
    "tuning", [{}, {"digit_patterns_from_rows": 0}, {"stack_from_columns": 1}], ids=["plain", "patterns", "stacked"]
)
def test_each_column_gets_its_format(engine, tuning, monkeypatch):
    monkeypatch.setattr(Engine, "tuning", replace(Engine.tuning, **tuning))
    relation = table(engine, **{name: cells for name, (cells, *_) in COLUMNS.items()})
    inference = Inference(engine, relation, {name: TextColumn(name, stored=name) for name in COLUMNS})
    formats = inference.formats()
    formats |= inference.with_digits({name: each for name, each in formats.items() if each.holds is Family.DECIMAL})
    found = {name: [each.holds, each.decimal_mark, each.date_order, each.digits] for name, each in formats.items()}
    assert found == {name: expected for name, (_, *expected) in COLUMNS.items()}
    assert formats["weak_days"].weak_order == "dmy"


def test_the_users_choice_counts_only_where_the_evidence_is_weak_or_absent(engine):
    relation = table(engine, none=["1,234"], weak=["1,234"] * 50 + ["7,5"], strong=["1,234", "7,5"])
    columns = {name: TextColumn(name) for name in ("none", "weak", "strong")}
    formats = Inference(engine, relation, columns, ReadOptions(decimal_mark=".")).formats()
    assert [each.decimal_mark for each in formats.values()] == [".", ".", ","]


def test_a_column_that_is_given_up_is_not_read_to_its_end(engine):
    relation = table(engine, words=["a"] * LONG + ["1"], numbers=["1"] * LONG + ["1.5"])
    inference = Inference(engine, relation, {name: TextColumn(name) for name in ("words", "numbers")})
    found = inference.text_formats(give_up=lambda _, first: TextFormat.OTHER in first)
    assert found == {"words": TextFormat.OTHER, "numbers": TextFormat.WHOLE | TextFormat.POINT}
    assert [inference.was_scanned(name) for name in found] == [False, True]


def test_machine_numbers_are_measured_at_once_unless_they_have_exponents(engine):
    relation = table(engine, plain=["123.4500"], scientific=["1e+30"])
    inference = Inference(engine, relation, {name: TextColumn(name) for name in ("plain", "scientific")})
    formats = inference.machine_numbers(["plain", "scientific"])
    assert (formats["plain"].digits, formats["scientific"]) == ((3, 2), MACHINE_NUMBERS)
    assert inference.with_digits({"scientific": MACHINE_NUMBERS})["scientific"].digits == (31, 0)


def test_evidence_is_counted_among_dirty_cells(engine):
    relation = table(
        engine, amount=["€ 7,25", "1,234", "n.a."], day=["25/04/2026", "04/25/2026 13:00 +0100", "03/04/2026"]
    )
    columns = [("amount", Family.DECIMAL), ("day", Family.TIMESTAMP)]
    amount, day = evidence.count(engine, relation, columns, lambda cell: f"trim({cell})")
    assert (amount.choice, amount.ambiguous, amount.is_inconclusive) == (",", 1, False)
    assert (day.choice, day.shown, day.is_inconclusive) == (None, {"dmy": 1, "mdy": 1}, True)
