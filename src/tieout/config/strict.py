"""Validation that refuses what it does not know, and words its errors for users."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from tieout.model import arguments
from tieout.model.errors import TieoutError, unknown
from tieout.model.wording import encodable

Location = tuple[str | int, ...]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, use_attribute_docstrings=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        for key in given if cls.model_config["extra"] == "forbid" else ():
            if key not in cls.model_fields:
                key = encodable(str(key))  # pydantic takes only valid Unicode
                message = unknown("key", key, cls.model_fields).message
                raise PydanticCustomError("unknown_key", "{message}", {"message": message, "key": key})
        return {key: value for key, value in given.items() if value is not None}


def _not_a_truth_value(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError("should be a number")
    return given


def or_short(widen: Callable[[Any], Any], accepted: Any) -> BeforeValidator:
    """Accept a short form too. Unlike a union, this leaves one error for one mistake."""
    return BeforeValidator(widen, json_schema_input_type=accepted)


def as_list(given: Any) -> Any:
    """A list from "a,b", or from one item."""
    return arguments.names(given) if isinstance(given, str) else [given] if isinstance(given, Mapping) else given


Text = Annotated[str, Field(pattern=r"\S")]
Names = Annotated[tuple[str, ...], or_short(as_list, list[str] | str)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_not_a_truth_value)]
Measure = Annotated[float, Field(ge=0), BeforeValidator(_not_a_truth_value)]
Percent = Annotated[float, Field(ge=0, le=100), BeforeValidator(_not_a_truth_value)]
Amount = Annotated[Decimal, Field(ge=0, lt=10**19)]
Model = TypeVar("Model", bound=BaseModel)

_WORDING = {
    "missing": "is required",
    "model_type": "should be a mapping",
    "dict_type": "should be a mapping",
    "list_type": "should be a list",
    "tuple_type": "should be a list",
    "string_type": "should be text",
    "string_pattern_mismatch": "should not be empty",
    "too_short": "should not be empty",
}


def validated(model: type[Model], given: Any, place: Callable[[Location], str] = lambda _: "") -> Model:
    """The model, or an error for the first mistake, behind its `place`. No value is quoted: it may be a secret."""
    try:
        return model.model_validate(given)
    except ValidationError as invalid:
        first = invalid.errors(include_input=False)[0]
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"]).lstrip(".")
    location = first["loc"] + ((first["ctx"]["key"],) if first["type"] == "unknown_key" else ())
    raise TieoutError(f"{place(location)}{path}{': ' * bool(path)}{_worded(first)}")


def _worded(error: ErrorDetails) -> str:
    return _WORDING.get(error["type"]) or error["msg"].removeprefix("Value error, ").removeprefix("Input ")
