"""A short way to prove that a table holds just the wanted rows. Where it fails, they are fetched and compared."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa


class Checksum:
    """This one proves nothing."""

    def add(self, rows: "pa.Table") -> None:
        """Some of the wanted rows, none of them twice, as they leave the engine. It may spare fetching them again."""

    def proves(self, wanted: str, count: int) -> bool:
        return False
