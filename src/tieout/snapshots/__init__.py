"""A table as its keys, a hash of each row and a total of each column."""
