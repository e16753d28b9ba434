"""What stands in for a table that cannot be queried: snapshots and control totals."""
