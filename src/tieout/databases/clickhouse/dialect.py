"""The SQL of ClickHouse, as far as tieout writes it: quoting."""

from tieout.databases.dialect import Dialect


class ClickHouseDialect(Dialect):
    """ClickHouse's quoting, in which a backslash is an escape character, in strings and in names."""

    def literal(self, text: str) -> str:
        return super().literal(text.replace("\\", "\\\\"))

    def identifier(self, name: str) -> str:
        return super().identifier(name.replace("\\", "\\\\"))
