"""Finding the rows that differ between two tables, and measuring them. Start at `compare.compare`."""
