"""The jobs, as the command line and Python programs call them."""

from tieout.api.python import run_config, verify, verify_all

__all__ = ["run_config", "verify", "verify_all"]
