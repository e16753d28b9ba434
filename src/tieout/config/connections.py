"""A config's `connections`, and the sources that name one."""

from collections.abc import Mapping
from typing import Any

from tieout.model.errors import unknown
from tieout.sources import registry


def name_in(source: Any) -> str | None:
    """The connection that a source such as {connection: prod, table: orders} names, or None.

    A source that has a kind of its own may mean something else by `connection`.
    """
    if not isinstance(source, Mapping) or any(key == "path" or registry.by_scheme(key) for key in source):
        return None
    return str(source["connection"]) if "connection" in source else None


def connected(source: Any, connections: Mapping[str, Any]) -> Any:
    """A source with its connection's settings in place of the connection's name. Any other source is left as it is."""
    if (name := name_in(source)) is None:
        return source
    if name not in connections:
        raise unknown("connection", name, connections, place="the config")
    settings = {"url": connections[name]} if isinstance(connections[name], str) else connections[name]
    return {**settings, **{key: value for key, value in source.items() if key != "connection"}}
