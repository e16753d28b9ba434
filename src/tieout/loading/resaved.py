"""What a spreadsheet does to the cells of a rejects file that it opens and saves. All functions return SQL.

It writes 05/01/2026 as 1/5/2026, 1950 as 50, 007 as 7 and 50% as 0.5. So each rejected row remembers the cells that
a spreadsheet could rewrite. A remembered cell that comes back changed is one of three things:

    put back    it was not at fault, and is a known rewriting of its old value
    in doubt    a spreadsheet could have made the change, and so could the user; the row is rejected
    an edit     no spreadsheet makes such a change; it is loaded

In the private functions' SQL, c is the trimmed cell, w is what it was, and d has the parts of a date in digits.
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
_DAY_WITHOUT_YEAR = "[0-9]{1,2}[-/.][0-9]{1,2}[.]?"
ISO_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}.*"  # as a workbook's date cell is printed
_NUMERAL = "[-+]?[0-9]+(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]+)?"
_DATE_AS_TEXT, _TRUTH = "[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}", "(?i:true|false)"
_SAFE_WHOLE = "-?(?:0|[1-9][0-9]{0,10})"  # a spreadsheet shows 11 digits
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_NO_WORD = rf"(?i:[^\pL]|[0-9.]e[-+0-9]|[0-9]t[0-9]|[ap]m?\b|{_MONTH})*"


def remembered(cell: str, rules: Rules, how: str | None) -> str:
    """SQL for the value to record of a valid cell, so that it can be put back if a spreadsheet rewrites it.

    It is NULL if the cell is not at risk. `how` is the column's decimal mark, date order, OPEN or VERBATIM.
    """
    bare = values.trimmed(cell)
    if rules.type in TIMES:
        moment = values.parse("c", Rules(type="timestamp", first_year=rules.first_year), how).value
        zoned = matches("c", *patterns(text_formats.WITH_ZONE))
        return let("c", bare, f"if({zoned}, null, strftime({moment}, '{_STAMP}'))")
    if rules.type in NUMBERS:
        reading = ColumnFormat(text_formats.NUMBERS | TextFormat.OTHER, None if how == values.OPEN else how)
        number = let("x", numbers.plain("b", reading), numbers.shortest("x"))
        at_risk = any_of([matches("b", *patterns(text_formats.EITHER_MARK)), matches("n", ".*[.][0-9]{3}", ".{12,}")])
        return let("b", amounts.bare_number(bare), let("n", number, f"if({at_risk}, n, null)"))
    at_risk = f"{_looks_like_a_value(bare)} and not {matches(bare, _SAFE_WHOLE)}"
    if how == values.VERBATIM:
        return f"if({at_risk} or {cell} is distinct from {bare}, {cell}, null)"
    return f"if({at_risk}, {bare}, null)" if rules.type == "text" else "null::varchar"


def remembered_fault(cell: str, rules: Rules) -> str:
    """SQL for the text of a cell at fault if a spreadsheet could make it valid, as by reading 1,234. Else NULL."""
    if rules.type in TIMES:
        at_risk = matches("c", _DAY + ".*", _DAY_WITHOUT_YEAR)
    elif rules.type in NUMBERS:
        ambiguous = matches(amounts.bare_number("c"), *patterns(text_formats.EITHER_MARK))
        at_risk = any_of([ambiguous, matches("c", ".*[0-9] ?%", ".*[0-9][eE][-+]?[0-9]+")])
    else:
        return remembered(cell, rules, None)
    return let("c", values.trimmed(cell), f"if({at_risk}, c, null)")


def restored(cell: str, was: str, rules: Rules, how: str | None, *, in_workbook: bool) -> str:
    """SQL for the remembered value `was` if the cell is a spreadsheet's known rewriting of it, and else the cell."""
    if rules.type in TIMES:
        days = [_is_day("dmy"), _is_day("mdy"), _is_iso_day()]
        swapped = "false"
        if how in ("dmy", "mdy"):
            # In the file's own style, a swapped day and month could be the user's doing.
            swapped = f"{matches('c', _PADDED_DAY)} and not {_is_day(how)}"
            if in_workbook:  # the spreadsheet read the date in its own order
                days.append("starts_with(c, strftime(w, '%Y-%d-%m'))")
        plain = "%Y-%m-%d" if rules.type == "date" else "%Y-%m-%d %H:%M:%S.%f"
        fits = all_of([any_of(days), f"not ({swapped})", _is_clock()])
        return _with_time(cell, was, f"if({fits}, strftime(w, '{plain}'), {cell})")
    if rules.type in NUMBERS:
        unambiguous = f"w || if({matches('w', '.*[.][0-9]{3}')}, '0', '')"
        return _with(cell, was, f"if({_is_regrouped()} or {_is_shortened()}, {unambiguous}, {cell})")
    return _with(cell, was, f"if(w is not null and {_is_rewritten_text()}, w, {cell})")


def is_in_doubt(cell: str, was: str, rules: Rules, how: str | None) -> str:
    """SQL for whether a valid cell differs from what it `was` in a way that a spreadsheet or the user could cause.

    It is asked after `restored`. A date is in doubt if it has its old numbers in another order or century. Text can
    become nearly anything (1/2 becomes 01/02/27), so there it is every change but to words, or to digits with a leading
    zero.
    """
    if rules.type in TIMES:
        either_order = any_of([_is_day("dmy"), _is_day("mdy")])
        as_read = f"if(day(w) > 12, {either_order}, {_is_day(how)})" if how in ("dmy", "mdy") else either_order
        same_day = any_of([_is_iso_day(), as_read])
        reordered = f"list_sort({_numbers_in('c')}[:3]) = list_sort([year(w) % 100, month(w), day(w)])"
        return _with_time(cell, was, f"{reordered} and not {same_day}")
    if rules.type != "text":
        return "false"
    typed = f"{matches('c', '0[0-9]+', '[^0-9]*')} and not {matches('w', _TRUTH)}"
    return _with(cell, was, f"c <> {values.trimmed('w')} and {_looks_like_a_value('w')} and not ({typed})")


def is_fix_in_doubt(cell: str, was: str, rules: Rules, *, in_workbook: bool) -> str:
    """SQL for whether a faulty cell's change could be a spreadsheet's and no fix, as 1234 for an ambiguous 1,234."""
    if rules.type in TIMES:
        # In a text file a whole date keeps its order, and so stays as ambiguous as it was.
        is_read = any_of([matches("w", _DAY_WITHOUT_YEAR), matches("c", ISO_DAY) if in_workbook else "false"])
        could_be = f"{is_read} and {_keeps_numbers('c', 'w')}"
    elif rules.type in NUMBERS:
        could_be = f"{_keeps_digits('c', 'w')} and not {matches('c', '.*[.,][0-9]*0')}"  # it adds no such zeros
    else:
        could_be = _is_rewritten_text()
    return _with(cell, was, f"c <> w and {could_be}")


def origins(cell: str, fields: str, row: str) -> str:
    """SQL for the list of those `fields` of a ragged line that a cell of the mended `row` may come from.

    A field counts if it equals the cell, or if the row no longer has it and a spreadsheet could have rewritten it so.
    """
    rewritten = any_of([_keeps_digits("c", "w"), _keeps_numbers("c", "w"), _is_rewritten_text()])
    is_gone = f"not list_contains(list_transform({row}, lambda r: trim(r)), w)"
    fits = f"w = c or ({_looks_like_a_value('w')} and {is_gone} and {rewritten})"
    trimmed = f"list_transform({fields}, lambda f: {values.trimmed('f')})"
    return let("c", values.trimmed(cell), f"list_distinct(list_filter({trimmed}, lambda w: {fits}))")


def is_unmended(row: str, fields: str) -> str:
    """SQL for whether a `row` is still the ragged line that had these `fields`, but for a spreadsheet's changes.

    Both are SQL for lists of texts.
    """
    same = f"c is not distinct from w or coalesce({_looks_like_a_value('c')} and {_looks_like_a_value('w')}, false)"
    pair = _with("pair[1]", values.trimmed("pair[2]"), same)
    return f"len({fields}) > 0 and list_bool_and(list_transform(list_zip({row}, {fields}), lambda pair: {pair}))"


def shown(was: str, rules: Rules) -> str:
    """SQL for a remembered value as a message shows it: a time as `5 Jan 2026`, and anything else as it is."""
    return f"strftime(try_strptime({was}, '{_STAMP}'), '%-d %b %Y')" if rules.type in TIMES else was


def as_evidence(cell: str, was: str, rules: Rules) -> str:
    """SQL for the text to count in place of a cell when a column's decimal mark or date order is inferred.

    If only one mark or order reads the cell as the value that it `was`, that is an example which shows it, such as
    '0,5' or '31/01/2000'. It is NULL for a date that both orders read so, and otherwise the cell.
    """
    if rules.type in TIMES:
        showing = case((_is_day("dmy"), "'31/01/2000'"), (_is_day("mdy"), "'01/31/2000'"), otherwise=cell)
        return _with_time(cell, was, f"if({_is_day('dmy')} and {_is_day('mdy')}, null, {showing})")
    marks = [(f"{_is_ambiguous()} and {_read_with(mark)} = {_double('w')}", f"'0{mark}5'") for mark in ".,"]
    return _with(cell, was, case(*marks, otherwise=cell))


def _with(cell: str, was: str, body: str) -> str:
    """The SQL `body`, with the trimmed cell bound to c and the remembered value to w."""
    return let("c", values.trimmed(cell), let("w", was, body))


def _with_time(cell: str, was: str, body: str) -> str:
    """The SQL `body`, with the trimmed cell bound to c, the remembered timestamp to w, and c's date parts to d."""
    parts = f"regexp_extract(c, '^{_DAY}{_THEN_CLOCK}$', ['first', 'second', 'year'])"
    return _with(values.with_plain_spaces(cell), f"try_strptime({was}, '{_STAMP}')", let("d", parts, body))


def _looks_like_a_value(text: str) -> str:
    """SQL for whether a spreadsheet could take a text for a number, date, time or boolean. It errs towards yes."""
    return f"({matches(text, _TRUTH)} or (regexp_matches({text}, '[0-9]') and {matches(text, _NO_WORD)}))"


def _numbers_in(text: str) -> str:
    """SQL for a list of the last two digits of each number in a text: [5, 1, 26] for 05/01/2026."""
    return f"list_transform(regexp_extract_all({text}, '[0-9]+'), lambda n: right(n, 2)::bigint)"


def _keeps_numbers(new: str, old: str) -> str:
    """SQL for whether `old` has several numbers, and `new` has them all, as 01/02/27 has those of 1/2."""
    return f"(len({_numbers_in(old)}) > 1 and list_has_all({_numbers_in(new)}, {_numbers_in(old)}))"


def _keeps_digits(new: str, old: str) -> str:
    """SQL for whether two texts have the same significant digits, as 0.5 and 50% have."""
    return f"{_significant_digits(new)} = {_significant_digits(old)}"


def _significant_digits(number: str) -> str:
    """SQL for a number's digits without its exponent or the zeros at either end: '125' for 0.01250."""
    return f"trim(regexp_replace({number}, '[eE].*|[^0-9]', '', 'g'), '0')"


def _is_iso_day() -> str:
    """SQL for whether the cell c starts with the day of the remembered timestamp w, as YYYY-MM-DD."""
    return "starts_with(c, strftime(w, '%Y-%m-%d'))"


def _is_day(order: str | None) -> str:
    """SQL for whether the cell, read in this date order, is the day of the remembered timestamp w."""
    day, month = ("first", "second") if order == "dmy" else ("second", "first")
    same = [f"try_cast(d.{day} as int) = day(w)", f"try_cast(d.{month} as int) = month(w)"]
    return f"coalesce({all_of([*same, 'try_cast(d.year as int) in (year(w), year(w) % 100)'])}, false)"


def _is_clock() -> str:
    """SQL for whether the cell c has the time of day of the remembered w, but for dropped seconds or their fraction."""
    clock = f"regexp_extract(c, '^[-0-9/.]+{_THEN_CLOCK}$', 1)"
    seconds = f"if(k = '', if({matches('c', '[-0-9/.]+')}, 0, null), epoch({times.of_day('k')}::time))"
    most = f"if({matches('k', '[0-9]+:[0-9]+[^:]*')}, 60, 1)"
    return let("k", clock, f"epoch(w::time) - {seconds} between -0.5 and {most} - 1e-7")


def _double(number: str) -> str:
    """SQL for a number's text as a double, with a comma or a point as its decimal mark. NULL for any other text."""
    return f"try_cast(replace({number}, ',', '.') as double)"


def _is_ambiguous() -> str:
    """SQL for whether the cell c is a number whose one mark could be a decimal or a thousands mark, as in 1,234."""
    return matches("c", *patterns(text_formats.EITHER_MARK))


def _read_with(mark: str) -> str:
    """SQL for the cell c as a double, with `mark` as its decimal mark and the other mark dropped."""
    return _double(f"replace(c, '{',' if mark == '.' else '.'}', '')")


def _is_regrouped() -> str:
    """SQL for whether the cell c is the remembered number w, but for a mix-up of decimal and thousands marks.

    So it is if either mark reads c as w, or if c is a thousand times w or a thousandth of it: 1234 for 1.234.
    """
    either = f"{_is_ambiguous()} and {_double('w')} in ({_read_with('.')}, {_read_with(',')})"
    thousandfold = any_of(f"abs({_double('c')} / {_double('w')} / {factor} - 1) < 1e-12" for factor in ("1e3", "1e-3"))
    return f"(({either}) or (length(w) < 12 and {matches('c', _NUMERAL)} and {thousandfold}))"


def _is_shortened() -> str:
    """SQL for whether the cell c is the long remembered number w with its last digits rounded away: 1.23457E+15."""
    near = f"abs({_double('c')} / {_double('w')} - 1) < if(c ilike '%e%', 1e-2, 1e-14)"
    fewer = f"(c ilike '%e%' or length({_significant_digits('c')}) < length({_significant_digits('w')}))"
    return f"(length(w) >= 12 and {matches('c', _NUMERAL)} and {near} and {fewer})"


def _is_rewritten_text() -> str:
    """SQL for whether the cell c is what a spreadsheet makes of the remembered text w, as 7 is of 007.

    That is w trimmed, or taken for a number, a date or a boolean and written anew.
    """
    same_number = any_of([f"{_double('c')} = {_double('w')}", "c = regexp_replace(w, '[.,]', '')", _is_shortened()])
    # A spreadsheet takes zeros away and adds none: 7 for 007 is its doing, and 0007 is the user's.
    may_grow = matches("c || ' ' || w", ".*[eE].*", ".* -?[.,].*")  # 1E5 to 100000, and .5 to 0.5
    no_longer = f"not {matches('c', '[+].*', '-?0[0-9].*')} and (length(c) <= length(w) or {may_grow})"
    both_dates = f"{matches('c', _DATE_AS_TEXT)} and {matches('w', _DATE_AS_TEXT)}"
    return any_of(
        [
            f"c is not distinct from {values.trimmed('w')}",
            f"({matches('c', _NUMERAL)} and {same_number} and {no_longer})",
            f"({both_dates} and list_sort({_numbers_in('c')}) = list_sort({_numbers_in('w')}))",
            f"({matches('w', _TRUTH)} and upper(c) = upper(w))",
        ]
    )
