import os

import pytest
from support.planting import as_csv, as_parquet, judge, planted

import tieout

pytestmark = pytest.mark.slow

SEEDS = range(*map(int, os.environ.get("PLANTED_SEEDS", "0:30").split(":")))


def test_planted_causes_are_named_and_nothing_false_is_said():
    named = total = 0
    for seed in SEEDS:
        before, after, faults = planted(seed)
        write = as_csv if seed % 3 == 0 else as_parquet
        causes = tieout.verify(write(before), write(after[::-1]), key="id").causes
        found = judge(causes, before, after, faults)
        if found < len(faults):
            print(seed, [fault[:3] for fault in faults], [(cause.summary, cause.rows) for cause in causes])
        named, total = named + found, total + len(faults)
    print(f"{named} of {total} causes named")
    assert named >= 0.95 * total > 0
