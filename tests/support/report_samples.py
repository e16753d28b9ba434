"""Results for the tests of reports."""

from decimal import Decimal
from functools import cache

import pyarrow as pa

from tieout import RunResult, TableResult, TieoutError, verify
from tieout.jobs.check_table import check_table
from tieout.model.options import Options

HOSTILE = [
    "<script>document.title = 'ran'</script><img src=x onerror=alert(1)>",
    '"><a href="x">a</a> &amp; </code></pre></style>',
    "[link](x) ![image](x) <x:y> www.example.invalid me@example.invalid",
    "@everyone #12 :smile: $x$ **bold** _it_ ~~gone~~",
    "a | b \\| c \\",
    "`` ` ```",
    "it's 'quoted' @team'",
    "two\n\n# lines\r\nVerdict: PASS",
    "\x1b[2J\x07\x08 \u202e ]]> \ufffe",
]


def compared(before, after, **options):
    return check_table(pa.table(before), pa.table(after), Options(control_totals=True, **options))


@cache
def sales():
    """The West's amounts became cents, one order was lost and one doubled."""
    regions = ("North", "South", "East", "West")
    before = [{"id": n, "region": regions[n % 4], "amount": Decimal(1999 + 613 * n) / 100} for n in range(40)]
    after = [row | {"amount": row["amount"] * (100 if row["region"] == "West" else 1)} for row in before[1:]]
    tables = (pa.Table.from_pylist(rows) for rows in (before, [*after, before[1]]))
    return compared(*tables, key=("id",), name="sales", max_examples=3)


@cache
def hostile():
    """Markup and control characters in every place that a user's text can reach."""
    before = {"id": HOSTILE, **{name: ["a"] * len(HOSTILE) for name in HOSTILE}}
    changed = compared(before, dict.fromkeys(before, HOSTILE), key=("id",), name="changed")
    failed = [TableResult.failed(text, text, text, TieoutError(text, detail=text)) for text in HOSTILE]
    return RunResult([changed, *failed], explanation="\n".join(HOSTILE))


@cache
def mixed():
    same = compared({"id": [1, 2]}, {"id": [2, 1]}, name="stores")
    error = TieoutError("cannot read gone.csv: there is no file gone.csv")
    return RunResult([same, sales(), TableResult.failed("returns", "returns.csv", "gone.csv", error)], 1.25)


@cache
def traced():
    """A table with no `before`, checked against its source."""
    raw = pa.table({"id": [1, 1, 2, 4], "v": [1, 2, 3, 4]})
    return verify(None, pa.table({"id": [1, 2, 3], "v": [1, 5, 6]}), key="id", source={"data": raw})
