"""Noticing that both sides of a comparison are one table, which proves nothing about a copy."""

import os
from collections.abc import Iterator

from tieout.engine import Engine
from tieout.model.facts import Facts
from tieout.model.results import Finding
from tieout.sources import registry
from tieout.sources.table import Spec, Table


def findings(before: Spec, after: Spec, facts: Facts, engine: Engine) -> Iterator[Finding]:
    """REVIEW on a server, where two addresses can hide that they lead to one place. A file's path is plain to see."""
    if _filter(before) != _filter(after) or any(each.before.name != each.after.name for each in facts.columns):
        return  # one part of a table against another
    if before.kind != after.kind or isinstance(before.target, Table):  # a job's own rows have no address
        return
    if registry.reads_files(before.kind):
        if _is_one_file(before, after):
            yield Finding("coverage", "info", "Both sides are one file, which was compared with itself")
    else:
        kind = registry.kind(before.kind)
        if (identity := kind.identity(before, engine)) and identity == kind.identity(after, engine):
            advice = "check the two addresses, and any variables in them"
            yield Finding("coverage", "review", f"Both sides are one table, which was compared with itself; {advice}")


def _filter(spec: Spec) -> list[str]:
    return (spec.where or "").split()


def _is_one_file(before: Spec, after: Spec) -> bool:
    read_alike = (before.settings, before.read_options) == (after.settings, after.read_options)
    return read_alike and os.path.realpath(before.path) == os.path.realpath(after.path)
