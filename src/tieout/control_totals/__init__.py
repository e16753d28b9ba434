"""Grouped row counts and sums that come out the same in every engine."""
