"""What a request may say about its file. Anything else is refused, as it might have meant "do not write"."""

from collections.abc import Collection
from typing import Annotated, Any, Literal

from fastapi import Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tieout.loading.contract import Contract
from tieout.model.errors import TieoutError, unknown
from tieout.model.options import Escapes

_Text = Annotated[str, Field(min_length=1, max_length=200)]
_DateOrder = Literal["dmy", "mdy"]
_DecimalMark = Literal[".", ","]


class Answers(BaseModel):
    """How to read a file, where it does not show that itself, and its sender's control totals."""

    model_config = ConfigDict(extra="forbid")

    sheet: _Text | None = None
    encoding: _Text | None = None
    delimiter: _Text | None = None
    # "none" is a file without a header, whose columns are in the contract's order.
    header_row: Annotated[int, Field(ge=1)] | Literal["none"] | None = None
    escapes: Escapes | None = None
    date_order: dict[_Text, _DateOrder] = {}  # this and the next two are by column
    decimal_mark: dict[_Text, _DecimalMark] = {}
    expect_total: dict[_Text, _Text] = {}
    expect_rows: Annotated[int, Field(ge=0)] | None = None

    def keywords(self, contract: Contract) -> dict[str, Any]:
        """These answers as keyword arguments of `tieout.load`."""
        keywords = self.model_dump(include=set(Answers.model_fields), exclude_defaults=True)
        if self.header_row == "none":
            headers = tuple(rules.header or name for name, rules in contract.columns.items())
            keywords |= {"header_row": None, "no_header": True, "names": headers}
        return keywords


class LoadParameters(Answers):
    """The query parameters of POST /api/loads. Each may be a form field instead."""

    dry_run: bool = False
    max_rows: Annotated[int, Field(ge=0, le=10_000)] = 100


_BY_COLUMN = ("date_order", "decimal_mark", "expect_total")  # given as COLUMN=VALUE, once for each column


def openapi_parameters() -> list[dict[str, Any]]:
    """OpenAPI's description of LoadParameters."""
    by_column = {"type": "array", "items": {"type": "string", "description": "COLUMN=VALUE"}}
    return [
        {"name": name, "in": "query", "required": False, "schema": by_column if name in _BY_COLUMN else schema}
        for name, schema in LoadParameters.model_json_schema()["properties"].items()
    ]


async def load_parameters(request: Request) -> LoadParameters:
    """Validate the query parameters and form fields of POST /api/loads."""
    given = await _parameters_and_fields(request, LoadParameters.model_fields)
    try:
        return LoadParameters.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise TieoutError(f"the parameter '{fault['loc'][0]}' is not valid: {fault['msg']}") from None


async def only_a_file(request: Request) -> None:
    """Refuse a request that has any query parameter, or any form field but one file."""
    await _parameters_and_fields(request, ())


async def _parameters_and_fields(request: Request, known: Collection[str]) -> dict[str, Any]:
    """The request's query parameters and form fields by name, without its one file.

    A hyphen counts as an underscore. COLUMN=VALUE parameters are gathered in a mapping. Raises for a name that is not
    `known`, a second file, or two different values of one parameter.
    """
    form = await request.form()
    if len(form.getlist("file")) > 1:
        raise TieoutError("send one file at a time; none of these was taken")
    fields = [(name, value) for name, value in form.multi_items() if name != "file"]
    given: dict[str, Any] = {}
    for typed, value in [*request.query_params.multi_items(), *fields]:
        if (name := typed.replace("-", "_")) not in known:
            raise unknown("field or parameter", typed, known, place="the request")
        if not isinstance(value, str):
            raise TieoutError(f"the field '{typed}' takes text, not a file")
        values, key = given, name
        if name in _BY_COLUMN:
            values, (key, equals, value) = given.setdefault(name, {}), value.rpartition("=")
            if not equals:
                raise TieoutError(f"the parameter '{name}' is given as COLUMN=VALUE")
        if values.setdefault(key, value) != value:
            raise TieoutError(f"the parameter '{name}' is given twice, with different values")
    return given
