"""Dates in Spark's legacy calendar, which is Julian before 15 October 1582.

Spark 2 stored dates in it, and so does a later Spark whose rebase mode is LEGACY. The file's footer says so, and Spark
then reads day -719164 as 0001-01-01, where other readers see 0000-12-30. Timestamps before 1900 were also shifted by
an amount that depends on the writer's time zone.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from tieout.engine import Engine
from tieout.engine.sql import commas
from tieout.model.assumptions import Assumption
from tieout.model.types import Family, Type

_KEY_PREFIX = "org.apache.spark."
KEYS = f"{_KEY_PREFIX}(version|legacyDateTime|legacyINT96|timeZone)"  # a pattern for those of a footer that matter here
_UTC = {"UTC", "Etc/UTC", "GMT", "Etc/GMT", "Z", "+00:00"}
_JULIAN_MARCH_OF_YEAR_0 = -719470  # in days since 1970


@dataclass(frozen=True)
class Calendar:
    """Which of a file's values are in the legacy calendar."""

    dates: bool = False  # and timestamps with a time zone
    int96: bool = False
    local_times: bool = False  # Spark 2 did not mark its timestamps as having a zone
    in_utc: bool = False  # the writer's time zone

    def __bool__(self) -> bool:
        return self.dates or self.int96


def of_files(footers: Iterable[tuple[str, str, bytes]]) -> dict[Path, Calendar]:
    """The legacy calendars that files declare, given each footer's entries as file, key and value."""
    entries: dict[str, dict[str, str]] = defaultdict(dict)
    for file, key, value in footers:
        if key.startswith(_KEY_PREFIX):
            entries[file][key.removeprefix(_KEY_PREFIX)] = value.decode(errors="replace")
    found = {}
    for file, entry in entries.items():
        version = entry.get("version", "")
        spark_2 = version.startswith(("1.", "2."))
        found[Path(file)] = Calendar(
            dates=spark_2 or "legacyDateTime" in entry,
            int96=spark_2 or version.startswith("3.0.") or "legacyINT96" in entry,
            local_times=spark_2,
            in_utc=entry.get("timeZone") in _UTC,
        )
    return {file: calendar for file, calendar in found.items() if calendar}


def as_spark_reads(
    relation: str, names: list[str], int96: Collection[int], calendar: Calendar, label: str, engine: Engine
) -> tuple[str, list[Assumption]]:
    """SQL for the relation with its old dates in today's calendar, and an assumption for each column that has any.

    `int96` holds the positions of the columns that were stored as INT96.
    """
    types = [Type.of(sql) for _, sql in engine.describe(relation)]
    tests = {
        position: test
        for position, type in enumerate(types)
        if (test := _is_old(f"#{position + 1}", type, calendar, is_int96=position in int96))
    }
    if not tests:
        return relation, []
    found = engine.row(f"select {commas(f'bool_or({test})' for test in tests.values())} from {relation}")
    old = [position for position, has_old in zip(tests, found, strict=True) if has_old]
    selected, notes = [f"#{position + 1}" for position in range(len(types))], []
    for position in old:
        type = types[position]
        selected[position] = _rebased(selected[position], type)
        exact = type.family is Family.DATE or (type.family is Family.TIMESTAMP and calendar.in_utc)
        notes.append(read_as_legacy(label, names[position]) if exact else in_doubt(label, names[position]))
    return f"(select {commas(selected)} from {relation})" if old else relation, notes


def read_as_legacy(label: str, column: str) -> Assumption:
    """The assumption that a column's old dates are in Spark's legacy calendar, and were converted exactly."""
    return Assumption(
        message=f"{label}: '{column}' has dates before 1582 in Spark's legacy calendar, which were read as Spark does",
        subject="calendar",
        choice="Julian before 15 October 1582",
        evidence="the footer says that Spark wrote its legacy calendar",
        source=label,
        column=column,
    )


def in_doubt(label: str, column: str) -> Assumption:
    """The assumption that a column is in Spark's legacy calendar but cannot be converted exactly.

    It prevents a PASS.
    """
    return read_as_legacy(label, column).decisive(
        f"{label}: '{column}' is in Spark's legacy calendar, and Spark may read its values before 1900 differently;"
        " have Spark write the file again with the rebase mode CORRECTED"
    )


def _is_old(value: str, type: Type, calendar: Calendar, *, is_int96: bool) -> str | None:
    """SQL for whether a cell is so early that the legacy calendar changes it. None if it cannot affect this column."""
    zoned = "TIMESTAMP WITH TIME ZONE" in type.sql or (calendar.local_times and "TIMESTAMP" in type.sql)
    dates, times = calendar.dates and "DATE" in type.sql, (calendar.int96 and is_int96) or (calendar.dates and zoned)
    if not (dates or times):
        return None
    if type.family is Family.NESTED:
        centuries = "0[0-9]|1[0-8]" if times else "0[0-9]|1[0-5]"
        return rf"regexp_matches({value}::varchar, '\b({centuries})\d\d-\d\d-\d\d|\(BC\)')"
    return f"{value}::date < date '{'1900-01-01' if times and not calendar.in_utc else '1582-10-15'}'"


def _rebased(value: str, type: Type) -> str:
    """SQL for the Gregorian date that has the year, month and day which a stored day has in the Julian calendar.

    The two calendars drift apart by a day in three centuries out of four, and agree from the year 200 to 300.
    """
    if type.family is Family.NESTED or "_NS" in type.sql:  # nanoseconds reach back only to 1677
        return value
    century = f"floor(({value}::date - date '1970-01-01' - ({_JULIAN_MARCH_OF_YEAR_0})) / 36525)"
    days = f"(2 - {century} + floor({century} / 4))::integer"
    shift = days if type.family is Family.DATE else f"to_hours(24 * {days})"
    return f"if(isfinite({value}) and {value}::date < date '1582-10-15', {value} + {shift}, {value})"
