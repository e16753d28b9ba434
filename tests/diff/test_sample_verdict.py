import pytest

from tieout import RunResult, TableResult, reports


@pytest.mark.parametrize("mask", [False, True])
@pytest.mark.parametrize("tables", [1, 2])
@pytest.mark.parametrize("format", reports.FORMATS)
def test_a_verdict_on_a_sample_says_so(format, tables, mask):
    def report(**stats):
        results = [TableResult(name=f"t{n}", before="a", after="b", stats={} if n else stats) for n in range(tables)]
        return RunResult(results).render(format, mask=mask)

    assert "sample" not in report()
    assert "sample" in report(sample="1% of the keys")
    assert "1% of the keys" in report(sample="1% of the keys")
