"""Write a table of daily sales, and five changes to it, into data/ beside tieout.yml."""

from pathlib import Path

import duckdb

SALES = """
select s::integer as store_id,
       date '2026-09-01' + d::integer as sale_date,
       ['North', 'South', 'East', 'West'][s % 4 + 1] as region,
       'USD' as currency,
       (20 + (7 * s + 13 * d) % 25)::integer as orders,
       (orders * (31.5 + 2.25 * (s % 5)))::decimal(12, 2) as revenue,
       timestamp '2026-10-01 02:00' as loaded_at
from range(1, 41) stores(s), range(30) days(d)
"""


def revenue(new: str, where: str) -> str:
    return f"select * replace (if({where}, {new}, revenue)::decimal(12, 2) as revenue) from reloaded"


TABLES = {
    "before": "from sales",
    "safe_fix": revenue("revenue - 42", "store_id in (3, 7) and sale_date = '2026-09-15'"),
    "dedupe_drops_rows": "from reloaded qualify sale_date = min(sale_date) over (partition by store_id, orders)",
    "join_fan_out": "from reloaded union all from reloaded where store_id = 12",
    "unit_change": revenue("revenue * 100", "region = 'West' and sale_date >= '2026-09-20'"),
    "null_creep": "select * replace (if(store_id in (39, 40), null, region) as region) from reloaded",
}

if __name__ == "__main__":
    folder = Path(__file__).parent / "data"
    folder.mkdir(exist_ok=True)
    with duckdb.connect() as database:
        database.execute(f"create view sales as {SALES}")
        database.execute(
            "create view reloaded as select * replace (loaded_at + interval 1 day as loaded_at) from sales"
        )
        for name, query in TABLES.items():
            database.sql(query).order("store_id, sale_date").write_parquet(str(folder / f"{name}.parquet"))
