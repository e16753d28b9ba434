"""Numbers as SQL: reading them from text without loss, and when floats are equal."""

from dataclasses import replace

from tieout.engine.sql import case, commas, let, literal, matches
from tieout.equality import amounts
from tieout.equality.text_formats import EXPONENTS, NUMBERS, PATTERNS, SPACES, ColumnFormat, TextFormat, patterns
from tieout.model.exact_json import FURTHEST_EXPONENT
from tieout.model.types import Type

_SURE_DIGITS = 15  # a double keeps any decimal of this many digits
# Where text stands against a float: how some languages print one. 12E3 stays a code.
_PRINTED_FLOAT = "-?(?i:nan|inf|infinity)|[+](?i:inf|infinity)"
_PRINTED_POWER = "-?[1-9]e(?:1[5-9]|[2-9][0-9]|[1-3][0-9]{2})"


def undressed(text: str) -> str:
    """A text of the shape DRESSED as the number within it. Any other stays as it is."""
    within = f"coalesce({amounts.undressed(text, currencies=False)}, '')"
    return f"if({matches(text, PATTERNS[TextFormat.DRESSED])}, {within}, {text})"


def plain(text: str, reading: ColumnFormat) -> str:
    """The number that a text spells, with a point and no grouping. NULL if it spells none."""
    if TextFormat.DRESSED in reading.shapes:
        within = replace(reading, shapes=reading.shapes & ~TextFormat.DRESSED | TextFormat.OTHER)
        return let("u", undressed(text), plain("u", within))
    ready = TextFormat.WHOLE | TextFormat.POINT | TextFormat.EXPONENT | TextFormat.POINT_EXPONENT
    grouped = TextFormat.POINT_LONG | TextFormat.SPACED
    comma = TextFormat.COMMA | TextFormat.COMMA_LONG | TextFormat.COMMA_EXPONENT
    if reading.decimal_mark == ".":
        ready, grouped = ready | TextFormat.POINT_OR_GROUP, grouped | TextFormat.COMMA_OR_GROUP
    elif reading.decimal_mark == ",":
        comma |= TextFormat.POINT_OR_GROUP | TextFormat.COMMA_OR_GROUP
    if reading.shapes in ready:
        return text
    ways = (
        (ready, text),
        (grouped, f"regexp_replace({text}, {literal(f'[,{SPACES}]')}, '', 'g')"),
        (comma, f"replace(regexp_replace({text}, {literal(f'[.{SPACES}]')}, '', 'g'), ',', '.')"),
    )
    found = [
        (matches(text, *patterns(shapes & reading.shapes)), sql) for shapes, sql in ways if shapes & reading.shapes
    ]
    return case(*found, otherwise="null::varchar")


def shortest(number: str, *, exponents: bool = True) -> str:
    """The one spelling of a plain number: no exponent, no needless zero, no minus on zero."""
    unusual = f"{number} like '.%' or {number} like '-.%' or {number} like '-0%'"
    if exponents:
        unusual += f" or {has_exponent(number)}"
    return case((unusual, _expanded(number)), otherwise=unpadded(number))


def has_exponent(number: str) -> str:
    return f"contains({number}, 'e') or contains({number}, 'E')"


def unpadded(number: str) -> str:
    """Without the zeros at the end of its fraction. Trimming is slow, so few numbers get that far."""
    padded = f"suffix({number}, '.') or (suffix({number}, '0') and contains({number}, '.'))"
    return f"if({padded}, rtrim(rtrim({number}, '0'), '.'), {number})"


def _expanded(number: str) -> str:
    parts = f"regexp_extract({number}, '^(-?)([0-9]*)[.]?([0-9]*)[eE]?(.*)$', ['sign', 'whole', 'part', 'power'])"
    moved = (
        "{'sign': p.sign, 'digits': trim(p.whole || p.part, '0'), 'point':"
        " length(ltrim(p.whole || p.part, '0')) - length(p.part) + coalesce(try_cast(p.power as hugeint), 0)}"
    )
    spelt = case(
        ("m.digits = ''", "'0'"),
        (f"abs(m.point) > {FURTHEST_EXPONENT}", "m.sign || '0.' || m.digits || 'e' || m.point"),
        ("m.point <= 0", "m.sign || '0.' || repeat('0', -m.point::int) || m.digits"),
        ("m.point >= length(m.digits)", "m.sign || rpad(m.digits, m.point::int, '0')"),
        otherwise="m.sign || m.digits[:m.point::int] || '.' || m.digits[m.point::int + 1:]",
    )
    return let("p", parts, let("m", moved, spelt))


def digits_of(number: str, *, exponents: bool) -> tuple[str, str]:
    """How many digits a plain number has before and after its point, at most."""
    if exponents:  # one too far out to be written in full counts as endless
        written = let("n", shortest(number), f"if(contains(n, 'e'), repeat('9', {FURTHEST_EXPONENT}), n)")
        number = case((has_exponent(number), written), otherwise=unpadded(number))
    point = f"nullif(strpos({number}, '.'), 0)"
    return f"coalesce({point} - 1, strlen({number}))", f"strlen({number}) - {point}"


def exact_type(*digits: tuple[int, int] | None) -> str | None:
    """The narrowest DuckDB type that holds all these numbers, if one does."""
    known = [pair for pair in digits if pair]
    if len(known) < len(digits):
        return None
    whole, places = max(pair[0] for pair in known), max(pair[1] for pair in known)
    if whole + places > 38:
        return None
    if whole + places <= 18:
        return f"DECIMAL(18,{places})" if places else "BIGINT"
    return f"DECIMAL(38,{places})" if places else "HUGEINT"


def double_of_exact(value: str, type: Type) -> str:
    """The double whose shortest form is this exact number. NULL if there is none."""
    text = f"{value}::varchar"
    kept = f"if({_survives(text, printed=False)}, try_cast({text} as double), null)"
    if type.digits is None:
        double = f"try_cast({text} as double)"
        return case((f"{_is_short(text)} or {double}::varchar = {text}", double), otherwise=kept)
    whole, places = type.digits
    if whole + places <= _SURE_DIGITS:
        return f"{value}::double"
    if places >= _SURE_DIGITS:
        return kept
    bound = 10 ** (_SURE_DIGITS - places)
    return case((f"abs({value}::double) < {bound}", f"{value}::double"), otherwise=kept)


def double_of_text(text: str, reading: ColumnFormat) -> str:
    """The double that a text is a print of. NULL if reading it as one would lose a digit."""
    number, exponents = plain(text, reading), bool(reading.shapes & EXPONENTS)
    ways = []
    if TextFormat.OTHER in reading.shapes:
        ways.append((matches(text, _PRINTED_FLOAT, _PRINTED_POWER), f"try_cast({text} as double)"))
    if not reading.shapes & NUMBERS or (reading.digits and sum(reading.digits) <= _SURE_DIGITS):
        return case(*ways, otherwise=f"try_cast({number} as double)")
    short = _is_short(number) if exponents else f"strlen({number}) <= {_SURE_DIGITS}"
    return case(
        (f"{short} or try_cast({number} as double)::varchar = {number}", f"try_cast({number} as double)"),
        *ways,
        otherwise=let("t", number, f"if({_survives('t', printed=True)}, try_cast(t as double), null)"),
    )


def _is_short(number: str) -> str:
    return f"strlen({number}) <= {_SURE_DIGITS} and not contains({number}, 'e') and not contains({number}, 'E')"


def _survives(number: str, *, printed: bool) -> str:
    """Whether a number is a double's shortest form or, with `printed`, that double at as many digits."""
    double = f"try_cast({number} as double)"
    prints = ["d::varchar"]
    if printed:
        prints.append(
            "format('{:.' || least(greatest(length(trim(translate(s, '-.', ''), '0')) - 1, 0), 800) || 'e}', d)"
        )
    same = f"list_contains(list_transform([{', '.join(prints)}], lambda e: {shortest('e')}), s)"
    return let("d", double, f"isfinite(d) and {let('s', shortest(number), same)}")


def double_of_single(value: str) -> str:
    return f"{value}::varchar::double"


def against_single(double: str, *, widened: bool) -> str:
    """A double that is a float32's shortest form or, with `widened`, its exact value becomes `double_of_single` of it.

    For some float32s, such as 47620.438, DuckDB prints the exact value and not the shortest form.
    """
    single = "try_cast(w as float)"
    prints = commas(f"try_cast(printf('%.{digits}g', {single}::double) as double)" for digits in range(6, 10))
    shortest = f"list_filter([{prints}], lambda p: try_cast(p as float) = {single})[1]"
    return let(
        "w",
        double,
        case(
            *[(f"{single}::double = w", double_of_single(single))] * widened,
            (f"{single}::double = w or {double_of_single(single)} <> {single}::double", "w"),
            (f"{shortest} = w", f"{single}::double"),
            otherwise="w",
        ),
    )


def at_sure_digits(double: str) -> str:
    return f"try_cast(printf('%.{_SURE_DIGITS}g', {double}) as double)"


def floats_are_close(before: str, after: str, tolerance: float) -> str:
    gap, size = f"abs({before} - {after})", f"greatest(abs({before}), abs({after}))"
    return case(
        (f"not isfinite({before}) or not isfinite({after})", "false"),
        (f"{before} = trunc({before}) and {after} = trunc({after})", "false"),
        (f"{gap} <= {tolerance:e} * {size}", "true"),
        (f"{gap} <= 1e-14 * {size}", f"{at_sure_digits(before)} = {after} or {at_sure_digits(after)} = {before}"),
        otherwise="false",
    )
