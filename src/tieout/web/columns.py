"""The contract's columns, described for whoever prepares a file."""

from pydantic import BaseModel

from tieout.loading.contract import Contract, Rules
from tieout.model.wording import abridged, counted

_TYPES = {
    "text": "text",
    "email": "an e-mail address",
    "integer": "a whole number",
    "decimal": "a number",
    "date": "a date",
    "timestamp": "a date and time",
    "boolean": "yes or no",
}


class ExpectedColumn(BaseModel):
    header: str  # its name in the file
    holds: str  # "a date, may be empty"


def expected(contract: Contract) -> list[ExpectedColumn]:
    described = []
    for name, rules in contract.columns.items():
        role = "identifies the row" if name in contract.key else "required" if rules.required else "may be empty"
        described.append(ExpectedColumn(header=rules.header or name, holds=f"{_values(rules)}; {role}"))
    return described


def _values(rules: Rules) -> str:
    if rules.allowed:
        return f"one of {abridged(list(rules.allowed), 12)}"
    words = [_TYPES.get(rules.type, rules.type)]
    if "places" in rules.model_fields_set:
        words.append(f"up to {counted(rules.places, 'decimal place')}")
    if rules.date_order:
        words.append("day first" if rules.date_order == "dmy" else "month first")
    if rules.min is not None:
        words.append(f"from {rules.min}")
    if rules.max is not None:
        words.append(f"up to {rules.max}")
    if rules.max_length is not None:
        words.append(f"up to {counted(rules.max_length, 'character')}")
    return ", ".join(words)
