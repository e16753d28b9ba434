"""Arrow imports any pandas that is installed, to ask whether a list is a Series. That takes a quarter of a second."""

import sys
import traceback

_GO_BETWEENS = ("importlib", "_frozen_importlib", "pyarrow", "duckdb")


class SparePandas:
    """An import hook for the command line, which is given no data frame. Any other library still gets pandas."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name != "pandas":
            return
        modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1)))
        if next((each for each in modules if not each.startswith(_GO_BETWEENS)), "").startswith("tieout."):
            raise ModuleNotFoundError("tieout's own use of Arrow needs no pandas", name=name)
