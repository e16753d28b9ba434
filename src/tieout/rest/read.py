"""Reading an API's resource into a table, and noting why that table may lack records."""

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
from tieout.rest.pages import value_at
from tieout.rest.paging import Pager
from tieout.rest.records import ID, PAGE, Layout, Level, Record
from tieout.rest.transport import Transport
from tieout.sources.table import Spec, stored

BATCH_RECORDS = 10_000
_BATCH_BYTES = 4 << 20
FindKey = Callable[[list[str]], Sequence[str]]


class ResourceRead:
    """One resource, read when this is made. Its `table` has each record once, with notes on how it was read.

    `sample` says which part was read if a limit cut it short, `doubts` why it may be incomplete, and `total` how many
    records the API counts. Where the resource names no key, `find_key` may give one from its columns.
    """

    def __init__(self, spec: Spec, layout: Layout, engine: Engine, find_key: FindKey = lambda names: ()) -> None:
        self._engine, self._limit = engine, _limit(spec)
        api, self._resource = endpoints.load(spec)
        engine.protect(spec.location.local_copy())
        self.records = Level(layout, [ID, PAGE], engine)
        self._before_cutoff = 0  # records from before the incremental's initial value
        self._has_secret = self._key_is_guessed = False
        self.sample: str | None = None
        self._label = spec.label
        self._fraction: Callable[[], float | None] = lambda: None
        try:
            with Transport(self._show_stage) as transport:
                client = Client(api, self._resource, transport)
                pager = Pager(api.base_url, self._resource, client)
                self._read_pages(pager, transport)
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
            else repeats.drop_repeats(self.table, self.records, engine)
        )
        doubts, assumed = (
            pager.doubts + self._doubts_from_counts(pager, found),
            pager.assumptions() + self._assumed_key(),
        )
        self.doubts = doubts + [each.message for each in assumed if each.unchecked]
        # With a cut-off that the API does not apply itself, its total counts other records.
        since = self._resource.incremental
        self.total = (
            None if self._before_cutoff or (since.initial_value is not None and not since.param) else pager.total
        )

        self.table.notes += [Note(f"{spec.label}: {doubt}", unchecked=True) for doubt in doubts]
        self.table.notes += [
            replace(each, source=spec.label, message=each.message and f"{spec.label}: {each.message}")
            for each in assumed
        ]
        self.table.notes += [Note(f"{spec.label}: {each}") for each in self._remarks(pager, client, transport, found)]

    def _remarks(self, pager: Pager, client: Client, transport: Transport, found: repeats.Repeats) -> list[str]:
        """What the report says of the read: its records and pages, its retries, and the records left out."""
        remarks = [f"{counted(pager.received, 'record')} in {counted(pager.pages, 'page')}; {pager.summary()}"]
        if transport.retries:
            remarks.append(f"{counted(transport.retries, 'request was', 'requests were')} tried again")
        remarks += [f"it led to {origin}, where no credentials were sent" for origin in client.other_origins]
        if self._before_cutoff:
            remarks.append(f"{counted(self._before_cutoff, 'record')} from before initial_value left out")
        if self._has_secret:
            remarks.append("its records hold a credential, so no values are shown")
        if found.surplus and not self.doubts:
            remarks.append(f"{counted(found.keys, 'record')} came more than once, unchanged; one copy was compared")
        return remarks

    def _show_stage(self, wait_seconds: float = 0) -> None:
        """Tell the progress display that the API is being read, or that its rate limit is being waited for."""
        waiting = f"Waiting {wait_seconds:,.0f} s for the rate limit of"
        self._engine.stage(f"{waiting if wait_seconds else 'Reading'} {self._label}", self._fraction)

    def _read_pages(self, pager: Pager, transport: Transport) -> None:
        """Add each page's records to `records` in batches, up to the source's limit.

        It sets `sample` if the limit cuts the read short, and tells the engine if a record holds a credential.
        """
        records: list[Record] = []
        pages: list[int] = []
        size = 0

        def flush() -> None:
            """Add the pending records to `self.records`, each with its running number and its page."""
            if records:
                self.records.add(records, [list(range(self.records.rows, self.records.rows + len(records))), pages])

        self._fraction = lambda: min(1, pager.received / n) if (n := pager.total) else None
        self._show_stage()
        for number, page in enumerate(pager, 1):
            if transport.has_secret(page.response.body) and transport.has_secret(repr(page.records).encode()):
                self._has_secret = self._engine.read_a_secret = True
            fresh = self._from_initial_value(page.records)
            room = self._limit and self._limit - self.records.rows - len(records)
            records += fresh[:room]
            pages += [number] * (len(records) - len(pages))
            if room is not None and (len(fresh) > room or (len(fresh) == room and not pager.ended)):
                self.sample = f"the first {counted(self._limit or 0, 'record')} of the API"
                break
            if len(records) >= BATCH_RECORDS or (size := size + len(page.response.body)) >= _BATCH_BYTES:
                flush()
                records, pages, size = [], [], 0
        flush()
        "".join(self.records.paths).encode()  # raises if a field's name has half of a surrogate pair

    def _from_initial_value(self, records: list[Record]) -> list[Record]:
        """The records whose cursor field is not before the incremental's initial value. The others are counted.

        A load drops earlier ones, even if the API sends them.
        """
        path, start = self._resource.incremental.cursor_path, self._resource.incremental.initial_value
        if path is None or start is None:
            return records
        kept = [record for record in records if not _is_before(value_at(record, path), start)]
        self._before_cutoff += len(records) - len(kept)
        return kept

    def _key(self, label: str, find_key: FindKey) -> tuple[str, ...]:
        """The records' key columns: the resource's primary_key, or else what `find_key` gives, or else a field `id`."""
        names = [column.name for column in self.table.columns]
        if (declared := self._resource.primary_key) is None:
            given = tuple(find_key(names))
            self._key_is_guessed = not given
            return given or self._id_field(names)
        key = []
        for field in declared:
            spellings = (self.records.layout.name((field,)), self.records.layout.name(tuple(field.split("."))))
            key += [name for name in spellings if name in names][:1]
            if self.records.rows and not set(spellings) & set(names):
                raise unknown("field", field, names, place=f"{label}, named in primary_key")
        return tuple(key)

    def _assumed_key(self) -> list[Assumption]:
        """A list of the one assumption that `id` is the key. Empty if a key was named, or if there is none."""
        if not (self._key_is_guessed and self.table.primary_key):
            return []
        evidence = "every record has a field of that name"
        return [Assumption(subject="key", choice=self.table.primary_key[0], evidence=evidence, option="primary_key")]

    def _id_field(self, names: Sequence[str]) -> tuple[str, ...]:
        """The column `id`, in any letter case, as a key. There is no key unless every record has a value in it."""
        for position, name in enumerate(names):
            if name.lower() == "id":
                gaps = self._engine.value(f"select count(*) - count({stored(position)}) from {self.table.relation}")
                return () if gaps else (name,)
        return ()

    def _doubts_from_counts(self, pager: Pager, found: repeats.Repeats) -> list[str]:
        """Why the read may be incomplete, judged by the repeated records and by the API's total."""
        doubts, total, distinct = [], pager.total, pager.received - found.surplus
        key = ", ".join(self.table.primary_key)
        if found.changed:
            guess = f" (if {key} is not the key, name the primary_key)" if self._resource.primary_key is None else ""
            doubts.append(
                f"the read was unstable: {counted(found.changed, 'key')} came more than once with different values,"
                f" and went uncompared{guess}"
            )
        elif found.across_pages and not (key and distinct == total):
            doubts.append(
                f"the read is incomplete or unstable: {counted(found.across_pages, 'record')} came on more than one"
                " page, so others may have been skipped; have the API sort by a unique field"
            )
        if total is None or (self.sample and total >= pager.received):
            return doubts
        if (distinct if found.across_pages else pager.received) < total:
            doubts.append(f"the read is incomplete: the API counts {total:,} records, and gave {distinct:,} of them")
        elif distinct > total:
            doubts.append(f"the API counts {total:,} records, but gave {distinct:,}; see to 'total_path'")
        return doubts


def _limit(spec: Spec) -> int | None:
    """The number of records to which a source's `limit` restricts the read, or None. Raises if it is no such number."""
    limit = spec.settings.get("limit")
    if limit is not None and not (str(limit).isascii() and str(limit).isdigit() and int(limit)):
        raise TieoutError(f"a limit is a number of records, 1 or more, not {limit!r}")
    return None if limit is None else int(limit)


def _is_before(value: Any, start: Any) -> bool:
    """Whether a record's cursor value, a number or a text, comes before the incremental's initial value."""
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
    """An ISO time as a datetime, which is in UTC if the text gives no zone."""
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)
