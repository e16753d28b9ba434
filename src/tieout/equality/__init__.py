"""When two values are the same, as SQL. docs/equality.md says it in words."""
