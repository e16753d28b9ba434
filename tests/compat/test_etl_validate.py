from tieout.diff.differences import Candidates
from tieout.diff.strategies.row_hashes import RowHashes
from tieout.model.types import Side


def test_the_canary_passes(tieout_cli):
    outcome = tieout_cli("--canary")
    assert (outcome.code, outcome.out.splitlines()[-1]) == (0, "CANARY PASS 20/20")


def test_the_canary_fails_an_engine_that_sees_nothing(tieout_cli, monkeypatch):
    monkeypatch.setattr(RowHashes, "find", lambda *_: Candidates(dict.fromkeys(Side, 4), {}, none=True))
    outcome = tieout_cli("--canary")
    assert (outcome.code, outcome.out.splitlines()[-1]) == (1, "CANARY FAIL 7/20")
