"""Whole tables seen through a comparison's key, to pick or join rows as that comparison would match them."""

from tieout.diff.pairing import Plan
from tieout.diff.pairs import key_hash, valued
from tieout.model.types import Side


def hashed(plan: Plan, side: Side, *, filtered: bool = False) -> str:
    """SQL for a side's own relation plus `k`, the hash of its key, or of the whole row where there is none."""
    pairs, input = plan.key or plan.pairs, plan.inputs[side]
    rows = input.beside(pairs, filtered=filtered)
    return f"(select *, {key_hash(pairs, side)} as k from {valued(rows, pairs, side)})"


def with_same_keys(plan: Plan, side: Side) -> str:
    """SQL for the rows of a side whose keys the other side has."""
    own, others = hashed(plan, side), hashed(plan, side.other)
    return f"select columns('^_tieout_') from {own} where k in (select k from {others})"
