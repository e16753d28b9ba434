"""One comparison, from two sources to their differing rows."""

import duckdb

from tieout.diff import ambiguity, keys, narrow, pairing, readings
from tieout.diff.differences import ROW_SCOPE, Diff
from tieout.diff.inputs import Input
from tieout.diff.match import match
from tieout.diff.pairing import Plan
from tieout.engine import Engine
from tieout.engine.sql import literal
from tieout.model.errors import TieoutError
from tieout.model.options import Options
from tieout.model.types import Side
from tieout.sources.table import Spec


def compare(before: Spec, after: Spec, options: Options, engine: Engine) -> Diff:
    inputs = {side: Input(side, spec, options, engine) for side, spec in zip(Side, (before, after), strict=True)}
    plan = prepare(inputs, options, engine)
    diff = Diff(engine, options, plan, narrow.narrow(plan, engine))
    texts = readings.TextAgainstText(diff)
    thoroughly = options.control_totals or options.checksums or _may_read_differently(plan)
    if diff.suspects.none:
        if not (thoroughly or options.rows_out or options.keep_rows):
            return diff
        diff.suspects.relations = {side: f"(from {input.rows(plan.pairs)} limit 0)" for side, input in inputs.items()}
    texts.settle(thoroughly=thoroughly)
    if texts.identical_text_can_differ():
        diff.suspects = narrow.everything(plan, diff.suspects.rows)
    if not (plan.key or diff.suspects.none) and (found := keys.infer(diff)):
        plan.use_key([found], "inferred")
    match(diff)
    if texts.revise_after_matching():
        match(diff)
    ambiguity.refuse_guesses(diff)
    return diff


def prepare(inputs: dict[Side, Input], options: Options, engine: Engine) -> Plan:
    """Pair the columns, apply the filters, and settle how text is read against typed columns."""
    check_timezone(options.timezone, engine)
    plan = pairing.plan(inputs, options)
    before, after = inputs.values()
    before.stand_blank_rows_against(after, plan.pairs)
    after.stand_blank_rows_against(before, plan.pairs)
    for side, input in inputs.items():
        input.filters = [input.condition(sql) for sql in (options.where, input.spec.where) if sql]
        if options.expect_row_change and options.expect_row_change.where:
            input.marks[ROW_SCOPE[side]] = input.condition(options.expect_row_change.where)
    for pair in plan.pairs:
        if pair.expected and pair.expected.where:
            before.marks[pair.scope] = before.condition(pair.expected.where)
    readings.settle_against_types(plan, engine)
    return plan


def _may_read_differently(plan: Plan) -> bool:
    """Identical rows can be read in two ways: as the user says, or on the evidence of rows that a filter hides."""
    told = {(input.spec.spelling.decimal_mark, input.spec.spelling.date_order) for input in plan.inputs.values()}
    return len(told) > 1 or any(input.filters for input in plan.inputs.values())


def check_timezone(zone: str | None, engine: Engine) -> None:
    try:
        if zone is not None:
            engine.value(f"select timezone({literal(zone)}, timestamp '2000-01-01')::varchar")
    except duckdb.Error as error:
        raise TieoutError(f"unknown time zone '{zone}'; name one such as Europe/Berlin") from error
