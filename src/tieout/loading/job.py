"""One load, from a file's rows to their account."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from tieout import sources
from tieout.databases.writer import Target
from tieout.engine import Engine
from tieout.engine.sql import commas, literal
from tieout.loading import batches, expected_totals, fitting, incoming, listing, rejects, rules
from tieout.loading.account import Account
from tieout.loading.contract import Contract
from tieout.loading.ledger import Batch, Ledger
from tieout.loading.readback import Held
from tieout.model.loads import LoadResult, PlanChanged
from tieout.model.wording import counted
from tieout.sources.table import Spec

_RUNS_SEARCHED = 10_000
_EQUALS_A_ROW = (
    "the table has an equal row, and without a key this could be that row or one more:"
    " fix it in the original file, and load that again"
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    dry_run: bool
    rejects: Path | None
    attention: Path | None
    plan: str | None
    expected: expected_totals.Expected
    batch_rows: int
    max_rows: int
    include_loaded: bool


@dataclass(frozen=True, kw_only=True)
class _Outcome:
    """Relations of the wanted rows, by what became of them."""

    absent: str  # line: all that the table does not hold
    failed: str  # line, state, reasons: those of them that the database is to blame for
    overwritten: str  # line, changes


class Load:
    def __init__(self, spec: Spec, target: Target, contract: Contract, settings: Settings, engine: Engine) -> None:
        """Reads and judges the file. The database is not touched yet."""
        self._target, self._contract, self._settings, self._engine = target, contract, settings, engine
        self._withheld = 0
        rules.check(contract, engine)
        self._incoming = incoming.read(spec, contract, engine)
        for output in filter(None, (settings.rejects, settings.attention)):
            rejects.check_path(output, [*engine.inputs, *sources.places([spec]), *target.files])
        with ThreadPoolExecutor(1) as pool:
            checksum = pool.submit(incoming.checksum, engine)
            judged, self._settled = rules.judge(self._incoming, contract, engine)
        self._checksum = checksum.result()
        totals = expected_totals.check(settings.expected, self._incoming, self._settled, contract, engine)
        self._account = Account(judged, self._incoming.source.rows, contract, engine)
        self._result = LoadResult(
            file=spec.label,
            target=target.label,
            key=contract.key,
            columns=tuple(contract.columns),
            dry_run=settings.dry_run,
            rows_in=self._incoming.source.rows,
            assumptions=self._incoming.assumptions,
            notes=self._incoming.notes + totals + [f"{spec.label} has no rows"] * (not self._incoming.source.rows),
        )
        engine.check_inputs_unchanged()
        engine.detach()  # its rows are copied by now, and the target may be in the same file

    def run(self) -> LoadResult:
        target, result, account = self._target, self._result, self._account
        self._engine.stage(f"Waiting for {target.label}")
        with target.opened(writing=not result.dry_run):
            ledger = Ledger(target)
            ledger.exists()  # which refuses a newer one
            target.bind(self._contract)
            fitting.reject_misfits(account, target, self._engine)
            held = Held(target, account.wanted, self._engine, target.count())
            differences = self._differences(held)
            if self._settings.plan not in (None, plan := self._plan(differences)):
                raise PlanChanged(f"{target.label} or the file has changed since the dry run, so nothing was written")
            result.plan = plan if result.dry_run else None
            outcome = self._rehearse(held, differences) if result.dry_run else self._write(held, differences)
            account.find_rejected_conflicts()
            self._count(outcome)
            if not result.dry_run:
                with target.transaction():
                    target.make_durable()
                    ledger.finish(result)
        self._report(outcome)
        return result

    def _differences(self, held: Held) -> str:
        """The rows to write. Only a fixed reject without a key is not simply compared with the table.

        If it equals a row of the table, it may be a second coffee, or be that very row, loaded before.
        The ledger can tell in two cases. In any other the row is rejected, and so neither lost nor doubled.
        """
        account, ledger = self._account, Ledger(self._target)
        if self._contract.key or self._incoming.settled is None or not held.table_rows:
            return held.differences(account.wanted)
        runs = ledger.runs(self._target.name, _RUNS_SEARCHED) if ledger.exists() else []
        if any(run.file_checksum == self._checksum and run.verdict == "pass" for run in runs):
            return held.differences(account.wanted)  # this very file was loaded before
        writers = [run for run in runs if run.inserted != 0]
        if [(run.inserted, bool(run.rejected)) for run in writers] != [(held.table_rows, True)]:
            account.reject(f"select line, [{literal(_EQUALS_A_ROW)}] from {held.equal_rows(account.wanted)}")
        return held.as_missing(account.wanted)  # the table has only the good rows of the original, or no equal row

    def _plan(self, differences: str) -> str | None:
        """A digest of what the load would change, old values included."""
        if not (self._settings.dry_run or self._settings.plan):
            return None
        row = f"line, state, md5(changes::varchar), {commas(self._contract.values)}"
        changes = self._engine.row(
            f"select count(*), sum(hash(hash({row}))) from {differences} join {self._account.wanted} using (line)"
        )
        return hashlib.sha256(repr((self._checksum, self._contract.checksum, changes)).encode()).hexdigest()[:32]

    def _rehearse(self, held: Held, differences: str) -> _Outcome:
        result, count = self._result, self._account.count
        overwritten = f"(from {differences} where state = 'changed')"
        result.inserted, result.updated = count(f"{differences} where state = 'missing'"), count(overwritten)
        result.table_rows = held.table_rows
        self._withheld = count(copied := _copied(differences))
        return _Outcome(absent=copied, failed=copied, overwritten=overwritten)

    def _write(self, held: Held, differences: str) -> _Outcome:
        target, account, result, engine = self._target, self._account, self._result, self._engine
        result.run, done = self._begin()
        writer = batches.Writer(target, result.run, done, self._contract, engine)
        rows, overwritten = account.wanted, []
        # Where the table is to hold just these rows, they are summed while the database is busy with them.
        checksum = None if held.table_rows else target.checksum(engine)
        for round in count():
            if held.table_rows:
                self._withheld += account.count(_copied(differences))
                stated = (
                    f"(select w.*, nullif(state, 'copied') as state from {rows} w left join {differences} using (line))"
                )
            else:
                stated = f"(select *, 'missing' as state from {rows})"
            skipped = writer.watermark(round)
            refused = writer.write(round, stated, self._settings.batch_rows, checksum)
            overwritten.append(
                f"from {differences} anti join {account.rejected} using (line)"
                f" where state = 'changed' and line > {skipped} and line <= {writer.watermark(round)}"
            )
            if refused:
                rows, checksum = account.refuse(refused), None
            if writer.stop or not refused:
                break
            differences = held.differences(rows)
        result.batches, result.skipped_batches = len(writer.batches), len(done)
        result.inserted = sum(batch.inserted for batch in writer.batches)
        result.updated = sum(batch.updated for batch in writer.batches)
        if earlier := sum(batch.updated for batch in done):
            result.notes.append(f"the old values of {counted(earlier, 'row')} that it had overwritten are not known")
        expected = held.table_rows + sum(batch.inserted for batch in writer.batches[len(done) :])
        if writer.batches:  # else nothing was written, and the first reading stands
            held = Held(target, account.wanted, engine, max(1, expected), None if writer.stop else checksum)
            differences = held.differences(account.wanted)
        result.table_rows = held.table_rows
        if (lost := expected - held.table_rows) > 0:
            result.notes.append(f"the table lost {counted(lost, 'row')} meanwhile, to another program")
        failed = differences
        if writer.stop:
            result.stopped = writer.stop.reason
            rolled_back = engine.arrow(writer.stop.rows)
            failed = f"(select line, state, reasons from {_copied(differences)} union all from {rolled_back})"
            differences = f"(select line from {differences} union select line from {failed})"
        return _Outcome(absent=differences, failed=failed, overwritten=f"({' union all '.join(overwritten)})")

    def _begin(self) -> tuple[str, list[Batch]]:
        """The run to go on with or a new one, and the batches that it has committed."""
        target, ledger = self._target, Ledger(self._target)
        with target.transaction():
            target.lock_ledger()
            if not ledger.exists():
                ledger.create()
            target.bind(self._contract)
            if not target.exists:
                target.create()
            for last in ledger.runs(target.name, 1):
                if last.finished_at:
                    continue
                done = ledger.batches(last.run)
                if change := self._change(last.file_checksum, last.contract_checksum, done):
                    self._result.notes.append(f"an unfinished run was not resumed, as {change}")
                else:
                    skipped = counted(len(done), "finished batch", "finished batches")
                    self._result.notes.append(f"resumed an unfinished run, and skipped {skipped}")
                    return last.run, done
            return ledger.start(self._result.file, self._checksum, self._contract.checksum), []

    def _change(self, file_checksum: str, contract_checksum: str, done: list[Batch]) -> str | None:
        if contract_checksum != self._contract.checksum:
            return "the contract has changed"
        if file_checksum != self._checksum:
            return "the file has changed"
        if not batches.still_hold(done, self._account.wanted, self._contract, self._engine):
            return "the rows do not match its checksums"
        if self._target.count() < sum(batch.inserted + batch.updated for batch in done):
            return "the table has fewer rows than it wrote"
        return None

    def _count(self, outcome: _Outcome) -> None:
        account, result = self._account, self._result
        wanted, absent = account.count(account.wanted), account.count(outcome.absent)
        result.missing, result.altered = self._engine.row(
            f"select count(*) filter (state = 'missing'), count(*) filter (state <> 'missing') from {outcome.failed}"
        )
        result.loaded, result.not_written = wanted - absent, absent - result.missing - result.altered
        result.unchanged = wanted - result.inserted - result.updated - (absent if result.stopped else self._withheld)
        result.nulled = account.count(f"(select unnest(changes) as c from {outcome.overwritten}) where c.new is null")
        result.rejected, result.duplicate = account.count(account.rejected), account.count(account.duplicates)
        result.conflicts = account.count(f"{account.duplicates} where conflict")

    def _report(self, outcome: _Outcome) -> None:
        settings, given, account, engine = self._settings, self._incoming, self._account, self._engine
        result, most = self._result, settings.max_rows
        loaded = f"{account.wanted} anti join {outcome.absent} using (line)" if settings.include_loaded else None
        result.rows = listing.first_rows(
            account, outcome.failed, given.source, self._contract, engine, most=most, loaded=loaded
        )
        if result.updated:
            result.overwritten = listing.first_overwritten(outcome.overwritten, account, self._contract, engine, most)
        files = (
            (settings.rejects, f"(select line, reasons from {account.rejected})"),
            (settings.attention, listing.needing_attention(account, outcome.failed)),
        )
        for path, rows in files:
            if path:
                rejects.save(path, rows, given, self._settled, self._contract, engine)


def _copied(differences: str) -> str:
    """The rows whose key the table has several times. They are not written: that would overwrite every one."""
    return f"(from {differences} where state = 'copied')"
