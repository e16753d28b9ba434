"""The jobs, as the command line and Python programs call them."""

from tieout.api.python import verify

__all__ = ["verify"]
