"""The functions that a clause applies before or after its sum, as in `amount[abs;_ / 100]`.

Each is DuckDB's SQL: the name of a function or of a macro, or an expression in which `_` stands for the value.
"""

import re
from difflib import get_close_matches
from pathlib import Path

import duckdb

from tieout.diff.single_table import Value, value_of_type
from tieout.engine import Engine, failure
from tieout.engine.user_sql import Macros, column_names, macro_statements, with_exact_divisions
from tieout.model.errors import TieoutError
from tieout.model.totals import FORMAT, Settings
from tieout.model.types import NUMBER_TEXT, Family, Type


class Functions:
    """Checks and applies users' functions. It loads their libraries of macros into the engine."""

    def __init__(self, settings: Settings, engine: Engine) -> None:
        self._engine, self._settings = engine, settings
        self._macros: dict[str, str] = {}
        self._function_names: list[str] = []
        for path in settings.libraries:
            self._load(path)

    def _load(self, path: Path) -> None:
        """Create the macros of a library, which is a file of CREATE MACRO statements."""
        try:
            for statement in macro_statements(path.read_text("utf-8-sig"), self._engine, f"the library {path}"):
                self._engine.run(statement)
        except (duckdb.Error, OSError, UnicodeError) as error:
            raise failure(f"cannot load the library {path}, which should hold SQL macros", error) from error
        self._engine.protect(path)

    def expression(self, function: str) -> str:
        """A user's function as SQL in which `_` is the value: `abs` gives `abs(_)`, and `_ / 100` stays as it is.

        Raises if there is no such function, or if an expression does not use `_` as its only column.
        """
        if function == FORMAT:
            return f"round(_, {self._settings.shown_places})"
        if not re.fullmatch(r"[\w|]+", function) or function == "_":
            if set(column_names(function, self._engine, "a function")) != {"_"}:
                raise TieoutError(f"the function '{function}' must use _ for its column, and no other column")
            return function
        scalar = "from duckdb_functions() where function_type in ('scalar', 'macro')"
        self._function_names = self._function_names or [
            name for (name,) in self._engine.rows(f"select distinct lower(function_name) {scalar}")
        ]
        if function.lower() not in self._function_names:
            near = get_close_matches(function.lower(), [FORMAT, *self._function_names], n=1)
            hint = f"did you mean '{near[0]}'?" if near else "it is neither one of DuckDB's nor a library's macro"
            raise TieoutError(f"unknown function '{function}'; {hint}")
        return f"{function}(_)"

    def with_exact_division(self, function: str) -> str:
        """A user's function with each division by a constant such as 100 or 8 made an exact multiplication.

        DuckDB would divide in doubles. A function with no such division is returned as it is.
        """
        return with_exact_divisions(self.expression(function)) or function

    def apply(self, function: str, value: Value, relation: str, column: str) -> Value:
        """The SQL and type of a user's function applied to `value`, which is SQL over `relation`.

        The function becomes a temporary macro in the engine. Raises, naming `column`, if it does not apply to the
        value.
        """
        try:
            if function not in self._macros:
                macro = self._engine.name("function")
                self._engine.run(f"create temp macro {macro}(_) as ({self.expression(function)}\n)")
                self._macros[function] = macro
            call = f"{self._macros[function]}({_argument(value)})"
            ((_, type),) = self._engine.describe(f"(select {call} from {relation} where {call} is null)")
        except duckdb.Error as error:
            raise failure(f"the function '{function}' does not apply to '{column}'", error) from error
        return value_of_type(call, Type.of(type))

    def macros(self) -> Macros:
        """The parameters and body of each macro in the engine that is not built in, by its name in lower case."""
        listed = "select function_name, parameters, macro_definition from duckdb_functions() where not internal"
        return {name.lower(): (parameters, body) for name, parameters, body in self._engine.rows(listed) if body}


def _argument(value: Value) -> str:
    """SQL for a value as a function gets it: in a type that does not depend on how wide the source's column is."""
    if value.type == NUMBER_TEXT:
        return f"{value.sql}::double"
    if value.type.family is Family.INTEGER and value.type.digits and value.type.digits[0] < 19:
        return f"{value.sql}::bigint"
    if value.type.digits and value.type.digits[1]:
        return f"{value.sql}::decimal(38,{value.type.digits[1]})"
    return f"nullif({value.sql}, '')" if value.type.family is Family.TEXT else value.sql
