"""One load, from a file's rows to their account."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from tieout.engine import Engine
from tieout.loading import batches, incoming, listing, rejects, rules
from tieout.loading.account import Account
from tieout.loading.contract import Contract
from tieout.loading.ledger import Batch, Ledger
from tieout.loading.readback import Held
from tieout.loading.targets.target import Target
from tieout.model.loads import LoadResult
from tieout.model.wording import counted
from tieout.sources.table import Spec


@dataclass(frozen=True, kw_only=True)
class Settings:
    dry_run: bool
    rejects: Path | None
    attention: Path | None
    plan: str | None
    expect_rows: int | None
    expect_total: Mapping[str, str]
    batch_rows: int
    max_rows: int
    include_loaded: bool


class Load:
    def __init__(self, spec: Spec, target: Target, contract: Contract, settings: Settings, engine: Engine) -> None:
        """Reads and judges the file. The database is not touched yet."""
        self._target, self._contract, self._settings, self._engine = target, contract, settings, engine
        self._withheld = 0
        rules.check(contract, engine)
        self._incoming = incoming.read(spec, contract, engine)
        for output in filter(None, (settings.rejects, settings.attention)):
            rejects.check_path(output, [*engine.inputs, *target.files])
        with ThreadPoolExecutor(1) as pool:
            checksum = pool.submit(incoming.checksum, engine)
            judged, self._settled = rules.judge(self._incoming, contract, engine)
        self._checksum = checksum.result()
        self._account = Account(judged, self._incoming.source.rows, contract, engine)
        self._result = LoadResult(
            file=spec.label,
            target=target.label,
            key=contract.key,
            columns=tuple(contract.columns),
            dry_run=settings.dry_run,
            rows_in=self._incoming.source.rows,
            notes=self._incoming.notes + [f"{spec.label} has no rows"] * (not self._incoming.source.rows),
        )
        engine.check_inputs_unchanged()
        engine.detach()  # its rows are copied by now, and the target may be in the same file

    def run(self) -> LoadResult:
        target, result = self._target, self._result
        self._engine.stage(f"Waiting for {target.label}")
        with target.opened(writing=not result.dry_run):
            failed = self._rehearse() if result.dry_run else self._write()
            self._count(failed)
            if not result.dry_run:
                with target.transaction():
                    target.make_durable()
                    Ledger(target).finish(result)
        self._report(failed)
        return result

    def _rehearse(self) -> str:
        target, result, wanted = self._target, self._result, self._account.wanted
        Ledger(target).exists()
        target.bind(self._contract)
        held = Held(target, wanted, self._engine, target.count())
        differences = held.differences(wanted)
        result.inserted, result.updated = self._engine.row(
            f"select count(*) filter (state = 'missing'), count(*) filter (state = 'changed') from {differences}"
        )
        result.table_rows = held.table_rows
        self._withheld = self._account.count(copied := _copied(differences))
        return copied

    def _write(self) -> str:
        """Gives the rows that were written, and are not there as written."""
        target, account, result = self._target, self._account, self._result
        result.run, done = self._begin()
        writer = batches.Writer(target, result.run, done, self._contract, self._engine)
        held = Held(target, account.wanted, self._engine, target.count())
        rows = account.wanted
        # Where the table is to hold just these rows, they are summed while the database is busy with them.
        checksum = None if held.table_rows else target.checksum(self._engine)
        for round in count():
            differences = held.differences(rows)
            if held.table_rows:
                self._withheld += account.count(_copied(differences))
                stated = (
                    f"(select w.*, nullif(state, 'copied') as state from {rows} w left join {differences} using (line))"
                )
            else:
                stated = f"(select *, 'missing' as state from {rows})"
            if not (refused := writer.write(round, stated, self._settings.batch_rows, checksum)):
                break
            rows, checksum = account.refuse(refused), None
        result.batches, result.skipped_batches = len(writer.batches), len(done)
        result.inserted = sum(batch.inserted for batch in writer.batches)
        result.updated = sum(batch.updated for batch in writer.batches)
        expected = held.table_rows + sum(batch.inserted for batch in writer.batches[len(done) :])
        if writer.batches:  # else nothing was written, and the first reading stands
            held = Held(target, account.wanted, self._engine, max(1, expected), checksum)
            differences = held.differences(account.wanted)
        result.table_rows = held.table_rows
        if (lost := expected - held.table_rows - account.count(f"{differences} where state = 'missing'")) > 0:
            result.notes.append(
                f"the table lost {counted(lost, 'other row')} meanwhile, to a trigger or another program"
            )
        return differences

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

    def _count(self, failed: str) -> None:
        account, result = self._account, self._result
        wanted = account.count(account.wanted)
        result.missing, result.altered = self._engine.row(
            f"select count(*) filter (state = 'missing'), count(*) filter (state <> 'missing') from {failed}"
        )
        result.loaded = wanted - result.missing - result.altered
        result.unchanged = wanted - result.inserted - result.updated - self._withheld
        result.rejected, result.duplicate = account.count(account.rejected), account.count(account.duplicates)
        result.conflicts = account.count(f"{account.duplicates} where conflict")

    def _report(self, failed: str) -> None:
        settings, given, account, engine = self._settings, self._incoming, self._account, self._engine
        self._result.rows = listing.first_rows(
            account,
            failed,
            given.source,
            self._contract,
            engine,
            most=settings.max_rows,
            loaded=settings.include_loaded,
        )
        if settings.rejects:
            rejects.write(settings.rejects, given.relation, account.rejected, given.texts, self._settled, engine)
        if settings.attention:
            rows = listing.needing_attention(account, failed)
            rejects.write(settings.attention, given.relation, rows, given.texts, self._settled, engine)


def _copied(differences: str) -> str:
    """The rows whose key the table has several times. They are not written: that would overwrite every one."""
    return f"(from {differences} where state = 'copied')"
