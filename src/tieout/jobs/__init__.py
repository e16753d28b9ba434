"""The jobs that the commands and the Python functions run: comparing, running a config, totals, snapshots and loads."""
