"""A short run of the campaign over options, folders and runs of many tables, and proof that it can fail."""

import pytest

from campaign.circumstances import trials
from tieout.diff import pairing

pytestmark = pytest.mark.slow

# Between them these seeds have every fault, every option and every kind of source.
SEEDS = (1, 6, 10, 14, 20, 44, 48, 52, 56, 61, 78)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_fault_inside_the_scope_passes_and_no_faithful_copy_alarms(seed, request):
    ran = list(trials(seed, request.getfixturevalue))
    assert [trial for trial in ran if trial.failure] == []
    assert len(ran) > 5


def test_a_product_that_forgets_the_primary_key_is_caught(monkeypatch):
    monkeypatch.setattr(pairing._Slots, "primary_key", lambda *_: [])
    failures = [trial.failure for trial in trials(44, None, ["values swapped between rows"])]
    assert failures == [None, "FALSE PASS"]
