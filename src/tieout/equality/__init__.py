"""When two values are equal, written as DuckDB SQL. docs/equality.md says it in words.

`rules.rule_for` is the entry: it takes the types of two columns, and gives a `Rule` that converts both cells to one
canonical value. `inference` finds out what a column of text holds. `numbers`, `times` and `nested` convert the values.
Unless its docstring says otherwise, a function here that takes a cell or a value takes SQL for it.
"""
