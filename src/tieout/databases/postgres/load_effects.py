"""What PostgreSQL's catalog and counters say about a write to a table, its partitions and its children."""

from dataclasses import dataclass
from typing import Self

from tieout.databases.writer import WRITTEN, Target
from tieout.engine.sql import literal

_FAMILY = """
with recursive family(oid) as (
    select {table}::regclass::oid
    union select inhrelid from pg_inherits join family on inhparent = family.oid
)"""
_EFFECTS = """
select exists (select from pg_trigger where tgrelid in (table family) and not tgisinternal)
       or exists (select from pg_constraint where confrelid in (table family) and confupdtype in ('c', 'n', 'd')),
       exists (select from pg_rewrite where ev_class in (table family))
       or exists (select from pg_class where oid in (table family) and relkind not in ('r', 'p'))"""
_COUNTERS = """
select current_setting('track_counts')::boolean,
       sum(pg_stat_get_xact_tuples_inserted(oid))::bigint,
       sum(pg_stat_get_xact_tuples_updated(oid))::bigint,
       sum(pg_stat_get_xact_tuples_deleted(oid))::bigint
from family"""
# An UPDATE leaves a row at a new place, and currtid2 leads from the old place to it.
FOLLOW_UPDATES = f"""
update {WRITTEN} set place = currtid2(relation::regclass::text, place)
where place <> currtid2(relation::regclass::text, place)"""
# The first half lets the server go straight to those places, without a scan or an index.
IS_WRITTEN = f"ctid = any(array(select place from {WRITTEN})) and (tableoid, ctid) in (table {WRITTEN})"


@dataclass(frozen=True)
class Effects:
    has_triggers: bool  # or a foreign key that cascades from it
    is_indirect: bool  # it has rules, or is a view or a foreign table, so its writes may land elsewhere

    @classmethod
    def of(cls, target: Target) -> Self:
        return cls(*target.rows(_FAMILY.format(table=literal(target.table)) + _EFFECTS)[0])

    @property
    def may_alter_rows(self) -> bool:
        return self.has_triggers or self.is_indirect

    @property
    def can_be_watched(self) -> bool:
        return not self.is_indirect


@dataclass(frozen=True)
class Counters:
    """The rows that this session has written, by any statement or trigger. Other sessions do not move them."""

    are_kept: bool
    inserted: int
    updated: int
    deleted: int

    @classmethod
    def of(cls, target: Target) -> Self:
        return cls(*target.rows(_FAMILY.format(table=literal(target.table)) + _COUNTERS)[0])

    def writes_beyond(self, new: int, changed: int, target: Target) -> int | None:
        """How many more writes than a batch's own there were since. None if the table did not grow by its new rows.

        A row that moves to another partition counts as deleted and inserted.
        """
        now = self.of(target)
        inserted, deleted = now.inserted - self.inserted, now.deleted - self.deleted
        return inserted + now.updated - self.updated - new - changed if inserted - deleted == new else None
