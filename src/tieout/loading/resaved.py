"""Undoing what a spreadsheet does to a rejects file that it opens and saves. All functions give SQL.

It writes 05/01/2026 as 1/5/2026, 1950 as 50, 007 as 7 and 10:00:37 as 10:00. So each rejected row remembers the
values of those of its cells that were not at fault, and a cell that comes back as such a rewriting of its value
is read as that value. Any other change is the user's own.
"""

from tieout.engine.sql import all_of, any_of, case, let, matches
from tieout.equality import amounts, numbers, text_formats, times
from tieout.equality.text_formats import ColumnFormat, TextFormat, patterns
from tieout.loading import values
from tieout.loading.contract import NUMBERS, TIMES, Rules

_STAMP = "%Y%m%d%H%M%S%f"  # which no search and replace of a date will hit
_DAY = "([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4}|[0-9]{2})"
_THEN_CLOCK = "(?:,?[T ]([0-9:.]+(?: ?[AaPp][Mm])?))?"
_PADDED_DAY = "[0-9]{2}[-/.][0-9]{2}[-/.][0-9]{4}.*"
_NUMERAL = "[-+]?[0-9]+(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]+)?"
_DATE_AS_TEXT, _TRUTH = "[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}", "(?i:true|false)"
_SAFE_WHOLE = "-?(?:0|[1-9][0-9]{0,10})"  # a spreadsheet shows 11 digits


def remembered(cell: str, rules: Rules, how: str | None) -> str:
    """What to remember of a cell, which was read with the mark or order `how`. NULL if nothing can befall it."""
    bare = values.trimmed(cell)
    if rules.type in TIMES:
        moment = values.parse("c", Rules(type="timestamp", first_year=rules.first_year), how).value
        zoned = matches("c", *patterns(text_formats.WITH_ZONE))
        return let("c", bare, f"if({zoned}, null, strftime({moment}, '{_STAMP}'))")
    if rules.type in NUMBERS:
        reading = ColumnFormat(text_formats.NUMBERS | TextFormat.OTHER, None if how == values.OPEN else how)
        number = let("x", numbers.plain("b", reading), numbers.shortest("x"))
        at_risk = any_of([matches("b", *patterns(text_formats.EITHER_MARK)), matches("n", ".*[.][0-9]{3}", ".{12,}")])
        return let("b", amounts.undressed(bare), let("n", number, f"if({at_risk}, n, null)"))
    at_risk = f"{matches(bare, _NUMERAL, _DATE_AS_TEXT, _TRUTH)} and not {matches(bare, _SAFE_WHOLE)}"
    if how == values.VERBATIM:
        return f"if({at_risk} or {cell} is distinct from {bare}, {cell}, null)"
    return f"if({at_risk}, {bare}, null)" if rules.type == "text" else "null::varchar"


def restored(cell: str, was: str, rules: Rules, how: str | None) -> str:
    """The cell, or the value that it `was` if it is a spreadsheet's rewriting of that."""
    if rules.type in TIMES:
        # In the file's own style, a swapped day and month could be the user's doing.
        swapped = f"{matches('c', _PADDED_DAY)} and not {_is_day(how)}" if how in ("dmy", "mdy") else "false"
        same_day = any_of([_is_day("dmy"), _is_day("mdy"), "starts_with(c, strftime(w, '%Y-%m-%d'))"])
        plain = "%Y-%m-%d" if rules.type == "date" else "%Y-%m-%d %H:%M:%S.%f"
        fits = all_of([same_day, f"not ({swapped})", _is_clock()])
        return _with_time(cell, was, f"if({fits}, strftime(w, '{plain}'), {cell})")
    if rules.type in NUMBERS:
        unambiguous = f"w || if({matches('w', '.*[.][0-9]{3}')}, '0', '')"
        return _with(cell, was, f"if({_is_regrouped()} or {_is_shortened()}, {unambiguous}, {cell})")
    return _with(cell, was, f"if(w is not null and {_is_rewritten_text()}, w, {cell})")


def as_evidence(cell: str, was: str, rules: Rules) -> str:
    """The cell, or where only one mark or order reads it as the value that it `was`, a cell that shows that one."""
    if rules.type in TIMES:
        shown = case((_is_day("dmy"), "'31/01/2000'"), (_is_day("mdy"), "'01/31/2000'"), otherwise=cell)
        return _with_time(cell, was, f"if({_is_day('dmy')} and {_is_day('mdy')}, null, {shown})")
    marks = [(f"{_is_ambiguous()} and {_read_with(mark)} = {_double('w')}", f"'0{mark}5'") for mark in ".,"]
    return _with(cell, was, case(*marks, otherwise=cell))


def _with(cell: str, was: str, body: str) -> str:
    """The functions below know the trimmed cell as c, and the remembered value as w."""
    return let("c", values.trimmed(cell), let("w", was, body))


def _with_time(cell: str, was: str, body: str) -> str:
    """As `_with`, and the parts of a date in digits are d."""
    parts = f"regexp_extract(c, '^{_DAY}{_THEN_CLOCK}$', ['first', 'second', 'year'])"
    return _with(values.with_plain_spaces(cell), f"try_strptime({was}, '{_STAMP}')", let("d", parts, body))


def _is_day(order: str | None) -> str:
    day, month = ("first", "second") if order == "dmy" else ("second", "first")
    same = [f"try_cast(d.{day} as int) = day(w)", f"try_cast(d.{month} as int) = month(w)"]
    return f"coalesce({all_of([*same, 'try_cast(d.year as int) in (year(w), year(w) % 100)'])}, false)"


def _is_clock() -> str:
    """Whether the cell has the remembered time of day, but for the seconds or their fraction."""
    clock = f"regexp_extract(c, '^[-0-9/.]+{_THEN_CLOCK}$', 1)"
    seconds = f"if(k = '', if({matches('c', '[-0-9/.]+')}, 0, null), epoch({times.of_day('k')}::time))"
    most = f"if({matches('k', '[0-9]+:[0-9]+[^:]*')}, 60, 1)"
    return let("k", clock, f"epoch(w::time) - {seconds} between -0.5 and {most} - 1e-7")


def _double(number: str) -> str:
    return f"try_cast(replace({number}, ',', '.') as double)"


def _is_ambiguous() -> str:
    return matches("c", *patterns(text_formats.EITHER_MARK))


def _read_with(mark: str) -> str:
    return _double(f"replace(c, '{',' if mark == '.' else '.'}', '')")


def _is_regrouped() -> str:
    """Whether the cell is the number under either mark, or what the other mark makes of it: 1234 for 1.234."""
    either = f"{_is_ambiguous()} and {_double('w')} in ({_read_with('.')}, {_read_with(',')})"
    thousandfold = any_of(f"abs({_double('c')} / {_double('w')} / {factor} - 1) < 1e-12" for factor in ("1e3", "1e-3"))
    return f"(({either}) or (length(w) < 12 and {matches('c', _NUMERAL)} and {thousandfold}))"


def _is_shortened() -> str:
    """Whether the cell is a long number with its last digits rounded away, as 1.23457E+15 is."""

    def digits(number: str) -> str:
        return f"length(trim(regexp_replace({number}, '[eE].*|[^0-9]', '', 'g'), '0'))"

    near = f"abs({_double('c')} / {_double('w')} - 1) < if(c ilike '%e%', 1e-2, 1e-14)"
    fewer = f"(c ilike '%e%' or {digits('c')} < {digits('w')})"
    return f"(length(w) >= 12 and {matches('c', _NUMERAL)} and {near} and {fewer})"


def _is_rewritten_text() -> str:
    """Whether the cell is what becomes of text that a spreadsheet takes for a number, a date or a truth value."""

    def parts(date: str) -> str:
        return f"list_sort(list_transform(regexp_extract_all({date}, '[0-9]+'), lambda n: try_cast(n as int) % 100))"

    same_number = any_of([f"{_double('c')} = {_double('w')}", "c = regexp_replace(w, '[.,]', '')", _is_shortened()])
    # A spreadsheet takes zeros away and adds none: 7 for 007 is its doing, and 0007 is the user's.
    no_longer = f"not {matches('c', '[+].*', '-?0[0-9].*')} and (length(c) <= length(w) or c ilike '%e%')"
    both_dates = f"{matches('c', _DATE_AS_TEXT)} and {matches('w', _DATE_AS_TEXT)}"
    return any_of(
        [
            f"c is not distinct from {values.trimmed('w')}",
            f"({matches('c', _NUMERAL)} and {same_number} and {no_longer})",
            f"({both_dates} and {parts('c')} = {parts('w')})",
            f"({matches('w', _TRUTH)} and c = upper(w))",
        ]
    )
