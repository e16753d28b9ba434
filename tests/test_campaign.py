"""A short run of the campaign that tests/hunt.py runs at length."""

import pytest
from campaign.trials import trials


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_no_smallest_fault_is_missed_and_no_faithful_copy_alarms(first, request):
    ran = [trial for seed in range(first, first + 10) for trial in trials(seed, request.getfixturevalue, most=3)]
    assert [trial for trial in ran if trial.failure] == []
    assert len(ran) >= 30
