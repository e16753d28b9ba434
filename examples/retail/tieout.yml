# Five changes to one table of daily sales. build.py writes the data.
x-sales: &sales
  before: data/before.parquet
  key: [store_id, sale_date]
  ignore: [loaded_at]

tables:
  - name: safe_fix # PASS: two refunds are booked, as declared
    <<: *sales
    after: data/safe_fix.parquet
    expect_change: [revenue]

  - name: dedupe_drops_rows # BLOCK: duplicates were removed by the wrong columns
    <<: *sales
    after: data/dedupe_drops_rows.parquet

  - name: join_fan_out # BLOCK: one store is in a joined table twice
    <<: *sales
    after: data/join_fan_out.parquet

  - name: unit_change # BLOCK: one region began to send cents
    <<: *sales
    after: data/unit_change.parquet

  - name: null_creep # REVIEW: two stores have no region
    <<: *sales
    after: data/null_creep.parquet
