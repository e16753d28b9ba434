"""Reading a resource into a table, and judging whether that is all of it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from tieout.engine import Engine
from tieout.model.assumptions import Assumption
from tieout.model.errors import TieoutError, unknown
from tieout.model.exact_json import Number
from tieout.model.facts import Note
from tieout.model.limits import too_deep
from tieout.model.wording import counted
from tieout.rest import endpoints, repeats
from tieout.rest.client import Client
from tieout.rest.pages import at
from tieout.rest.paging import Walk
from tieout.rest.records import ID, PAGE, Layout, Level, Record
from tieout.rest.transport import Transport
from tieout.sources.table import Spec, stored

BATCH_RECORDS = 10_000
_BATCH_BYTES = 4 << 20
FindKey = Callable[[list[str]], Sequence[str]]


class Read:
    """`table` has each record once. Where the resource names no key, `find_key` may give one from its columns."""

    def __init__(self, spec: Spec, layout: Layout, engine: Engine, find_key: FindKey = lambda names: ()) -> None:
        self._engine, self._limit = engine, _limit(spec)
        api, self._resource = endpoints.load(spec)
        engine.protect(spec.path)
        self.records = Level(layout, [ID, PAGE], engine)
        self._earlier = 0  # records from before the incremental's initial value
        self._has_secret = self._key_is_guessed = False
        self.sample: str | None = None
        self._label = spec.label
        self._fraction: Callable[[], float | None] = lambda: None
        try:
            with Transport(self._show_stage) as transport:
                client = Client(api, self._resource, transport)
                walk = Walk(api.base_url, self._resource, client)
                self._fill(walk, transport)
        except TieoutError as error:
            raise TieoutError(f"cannot read {spec.label}: {error.message}", detail=error.detail) from None
        except UnicodeEncodeError:
            raise TieoutError(f"{spec.label}: a string has half of a surrogate pair, which is no character") from None
        except RecursionError:
            raise too_deep(f"{spec.label}: a value") from None
        self.table = self.records.table()
        self.table.primary_key = self._key(spec.label, find_key)
        found = (
            repeats.Repeats()
            if self._resource.primary_key == ()
            else repeats.take_out(self.table, self.records, engine)
        )
        doubts, assumed = walk.doubts + self._count_doubts(walk, found), walk.assumptions() + self._assumed_key()
        self.doubts = doubts + [each.message for each in assumed if each.unchecked]
        # With a cut-off that the API does not apply itself, its total counts other records.
        since = self._resource.incremental
        self.total = None if self._earlier or (since.initial_value is not None and not since.param) else walk.total

        said = [f"{counted(walk.received, 'record')} in {counted(walk.pages, 'page')}; {walk.learned()}"]
        said += [f"{counted(transport.retries, 'request was', 'requests were')} tried again"] * bool(transport.retries)
        said += [f"it led to {origin}, where no credentials were sent" for origin in client.other_origins]
        said += [f"{counted(self._earlier, 'record')} from before initial_value left out"] * bool(self._earlier)
        said += ["its records hold a credential, so no values are shown"] * self._has_secret
        if found.surplus and not self.doubts:
            said.append(f"{counted(found.keys, 'record')} came more than once, unchanged; one copy was compared")
        self.table.notes += [Note(f"{spec.label}: {doubt}", unchecked=True) for doubt in doubts]
        self.table.notes += [
            replace(each, source=spec.label, message=each.message and f"{spec.label}: {each.message}")
            for each in assumed
        ]
        self.table.notes += [Note(f"{spec.label}: {each}") for each in said]

    def _show_stage(self, wait_seconds: float = 0) -> None:
        waiting = f"Waiting {wait_seconds:,.0f} s for the rate limit of"
        self._engine.stage(f"{waiting if wait_seconds else 'Reading'} {self._label}", self._fraction)

    def _fill(self, walk: Walk, transport: Transport) -> None:
        records: list[Record] = []
        pages: list[int] = []
        size = 0

        def flush() -> None:
            if records:
                self.records.add(records, [list(range(self.records.rows, self.records.rows + len(records))), pages])

        self._fraction = lambda: min(1, walk.received / n) if (n := walk.total) else None
        self._show_stage()
        for number, page in enumerate(walk, 1):
            if transport.has_secret(page.response.body) and transport.has_secret(repr(page.records).encode()):
                self._has_secret = self._engine.read_a_secret = True
            fresh = self._from_initial_value(page.records)
            room = self._limit and self._limit - self.records.rows - len(records)
            records += fresh[:room]
            pages += [number] * (len(records) - len(pages))
            if room is not None and (len(fresh) > room or (len(fresh) == room and not walk.ended)):
                self.sample = f"the first {counted(self._limit or 0, 'record')} of the API"
                break
            if len(records) >= BATCH_RECORDS or (size := size + len(page.response.body)) >= _BATCH_BYTES:
                flush()
                records, pages, size = [], [], 0
        flush()
        "".join(self.records.paths).encode()

    def _from_initial_value(self, records: list[Record]) -> list[Record]:
        """A load drops earlier records even where the API sends them."""
        path, start = self._resource.incremental.cursor_path, self._resource.incremental.initial_value
        if path is None or start is None:
            return records
        kept = [record for record in records if not _is_before(at(record, path), start)]
        self._earlier += len(records) - len(kept)
        return kept

    def _key(self, label: str, find_key: FindKey) -> tuple[str, ...]:
        names = [column.name for column in self.table.columns]
        if (declared := self._resource.primary_key) is None:
            given = tuple(find_key(names))
            self._key_is_guessed = not given
            return given or self._id(names)
        key = []
        for field in declared:
            spellings = (self.records.layout.name((field,)), self.records.layout.name(tuple(field.split("."))))
            key += [name for name in spellings if name in names][:1]
            if self.records.rows and not set(spellings) & set(names):
                raise unknown("field", field, names, place=f"{label}, named in primary_key")
        return tuple(key)

    def _assumed_key(self) -> list[Assumption]:
        if not (self._key_is_guessed and self.table.primary_key):
            return []
        evidence = "every record has a field of that name"
        return [Assumption(subject="key", choice=self.table.primary_key[0], evidence=evidence, option="primary_key")]

    def _id(self, names: Sequence[str]) -> tuple[str, ...]:
        for position, name in enumerate(names):
            if name.lower() == "id":
                gaps = self._engine.value(f"select count(*) - count({stored(position)}) from {self.table.relation}")
                return () if gaps else (name,)
        return ()

    def _count_doubts(self, walk: Walk, found: repeats.Repeats) -> list[str]:
        doubts, total, distinct = [], walk.total, walk.received - found.surplus
        key = ", ".join(self.table.primary_key)
        if found.changed:
            guess = f" (if {key} is not the key, name the primary_key)" * (self._resource.primary_key is None)
            doubts.append(
                f"the read was unstable: {counted(found.changed, 'key')} came more than once with different values,"
                f" and went uncompared{guess}"
            )
        elif found.across_pages and not (key and distinct == total):
            doubts.append(
                f"the read is incomplete or unstable: {counted(found.across_pages, 'record')} came on more than one"
                " page, so others may have been skipped; have the API sort by a unique field"
            )
        if total is None or (self.sample and total >= walk.received):
            return doubts
        if (distinct if found.across_pages else walk.received) < total:
            doubts.append(f"the read is incomplete: the API counts {total:,} records, and gave {distinct:,} of them")
        elif distinct > total:
            doubts.append(f"the API counts {total:,} records, but gave {distinct:,}; see to 'total_path'")
        return doubts


def _limit(spec: Spec) -> int | None:
    limit = spec.settings.get("limit")
    if limit is not None and not (str(limit).isascii() and str(limit).isdigit() and int(limit)):
        raise TieoutError(f"a limit is a number of records, 1 or more, not {limit!r}")
    return None if limit is None else int(limit)


def _is_before(value: Any, start: Any) -> bool:
    if type(value) in (int, Number):
        is_number = not isinstance(start, str) or re.fullmatch(r"-?[0-9]+(?:\.[0-9]+)?", start)
        return bool(is_number) and Decimal(value) < Decimal(start)
    if not (isinstance(value, str) and isinstance(start, str) and value < start):
        return False
    # dlt orders times as text. A later time that it drops for its spelling is a record lost.
    try:
        return _instant(value) < _instant(start)
    except ValueError:
        return True


def _instant(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)
