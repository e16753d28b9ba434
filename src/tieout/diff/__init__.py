"""Finding the rows that differ, and measuring them. `compare.compare` is the way in."""
