"""Snapshots: a table recorded as its keys, a hash of each row and a total of each column, to compare with later.

`take` records one, `file` reads and writes it, and `compare` compares a source with one. See docs/snapshots.md.
"""
