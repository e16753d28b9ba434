# The tables that `tieout run` checks. Paths start at this file's folder.
# For completion in an editor: tieout schema > tieout.schema.json, and remove one # below.
## yaml-language-server: $schema=tieout.schema.json
thresholds:
  row_change_block_pct: 10

tables:
  - name: gold.daily_sales
    # A file (.csv, .parquet, .json, .xlsx), sqlite:DB:TABLE or duckdb:DB:TABLE
    before: before/daily_sales.parquet
    after: after/daily_sales.parquet
    key: [store_id, sale_date]
    ignore: [loaded_at]

    # What this change is meant to do. Anything else is a finding.
    # expect_change:
    #   - column: revenue
    #     where: store_id in (3, 7)
    #     max_total_shift_pct: 1
    # expect_row_change: {max_removed: 0, max_added_pct: 5}

    # tolerances:
    #   revenue: {absolute: 0.01}

    # The raw input that the table is built from.
    # source:
    #   data: landing/sales.csv
    #   columns: {revenue: amount}
    #   checks: [conflict, mismatch, missing, orphan]
