"""The causes in each changed column: proposed from a sample, then counted on every changed row."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tieout.diff.differences import Diff
from tieout.diff.pairs import Pair, valued
from tieout.engine.sql import case, commas
from tieout.explain import arithmetic, cells, evidence, probes
from tieout.explain.evidence import Change, Hypothesis
from tieout.explain.targets import Target, changed_rows
from tieout.model.causes import Cause
from tieout.model.facts import Facts
from tieout.model.types import Side

BEFORE, AFTER = Side
SAMPLE_ROWS = 256
_MOST_ROUNDS = 3  # each samples what is still unexplained, so that a large cause hides no small one
_MOST_PARTNERS = 2


@dataclass
class _Sample:
    changes: list[Change]
    chosen: list[Hypothesis]


def causes(diff: Diff, facts: Facts) -> Iterator[tuple[Cause, Target]]:
    pairs = [pair for pair in diff.changed_columns if facts.columns[pair.index].changed]
    samples = {pair: _sample(diff, pair, [], []) for pair in pairs}
    for pair, partners in _swap_partners(samples).items():
        sample = _sample(diff, pair, partners, []) if partners else samples[pair]
        yield from _explain(diff, facts, pair, partners, sample)


def _explain(
    diff: Diff, facts: Facts, pair: Pair, partners: list[Pair], sample: _Sample
) -> Iterator[tuple[Cause, Target]]:
    chosen: list[Hypothesis] = []
    counts = {0: (facts.columns[pair.index].changed, sum(change.key for change in sample.changes))}
    for round in range(1, _MOST_ROUNDS + 1):
        if not sample.chosen:
            break
        saw_all = len(sample.changes) < SAMPLE_ROWS
        chosen += sample.chosen
        rows = valued(diff.matched_cells([pair, *partners], pair.changed), [pair, *partners], *Side)
        found = diff.engine.rows(f"select {_claim(chosen)}, count(*), sum(k) from {rows} group by 1")
        counts = {number: (count, keys) for number, count, keys in found}
        if saw_all or round == _MOST_ROUNDS or 0 not in counts:
            break
        sample = _sample(diff, pair, partners, chosen)
    whole = bool(chosen) or len(sample.changes) < SAMPLE_ROWS
    for number, (count, keys) in sorted(counts.items(), key=lambda each: (not each[0], -each[1][0], each[0])):
        cause = _cause(pair, chosen[number - 1] if number else None, count, alone=len(counts) == 1, facts=facts)
        # Under a key that is unique, the same keys are the same rows.
        same_as = (count, keys) if whole and diff.plan.key and not facts.repeats.before else None
        test = f"{_claim(chosen)} = {number}"
        yield cause, changed_rows(diff, [pair, *partners], test, count, same_as, facts.removed_rows)


def _claim(chosen: Sequence[Hypothesis]) -> str:
    """The number, from 1, of the first hypothesis that a row bears out. 0 where there is none."""
    return case(*((each.test, str(number)) for number, each in enumerate(chosen, 1)), otherwise="0")


def _cause(pair: Pair, hypothesis: Hypothesis | None, rows: int, *, alone: bool, facts: Facts) -> Cause:
    everywhere = ""
    if rows == facts.matched_rows > 1:
        everywhere = " in every row" if rows == facts.rows_before == facts.rows_after else " in every matched row"
    if hypothesis is None:
        phrase = f"changed{everywhere} with no pattern found" if alone else "has other changes with no pattern found"
        return Cause("unexplained", pair.name, rows, f"{pair.name} {phrase}")
    return Cause(hypothesis.kind, pair.name, rows, f"{pair.name} {hypothesis.phrase}{everywhere}", hypothesis.detail)


def _sample(diff: Diff, pair: Pair, partners: list[Pair], chosen: Sequence[Hypothesis]) -> _Sample:
    """The unexplained rows whose keys have the least hashes, and what they support."""
    pairs, order = [pair, *partners], f"order by k, hash({commas(pair.raw(side) for side in Side)})"
    rows = diff.matched_cells(pairs, pair.changed)
    if chosen:
        rows = f"(from {valued(rows, pairs, *Side)} where {_claim(chosen)} = 0 {order} limit {SAMPLE_ROWS})"
    else:
        rows = valued(f"(from {rows} {order} limit {SAMPLE_ROWS})", pairs, *Side)
    tried = probes.for_pair(pair, partners)
    numbers = [f"left({cells.number(pair, side) or 'null'}::varchar, {cells.LONGEST_TEXT})" for side in Side]
    selected = commas([*(cells.identity(pair, side) for side in Side), *numbers, *(probe.sql for probe in tried)])
    found = sorted(diff.engine.rows(f"select k, {selected} from {rows}"), key=lambda row: (row[0], repr(row[1:3])))
    changes = [Change(*row[:3]) for row in found]
    hypotheses = [*probes.substitutions(pair, changes), *arithmetic.hypotheses(pair, [row[3:5] for row in found])]
    for place, probe in enumerate(tried, 5):
        hypotheses += probe.hypotheses([row[place] for row in found])
    return _Sample(changes, evidence.choose(hypotheses, changes))


def _swap_partners(samples: dict[Pair, _Sample]) -> dict[Pair, list[Pair]]:
    """The columns whose changes mirror each column's. Samples by hash of the key hold the same rows."""
    seen = {change: pair for pair, sample in samples.items() for change in sample.changes}
    partners = {}
    for pair, sample in samples.items():
        mirrors = Counter(seen.get(Change(change.key, change.after, change.before)) for change in sample.changes)
        partners[pair] = [other for other, _ in mirrors.most_common() if other and other is not pair][:_MOST_PARTNERS]
    return partners
