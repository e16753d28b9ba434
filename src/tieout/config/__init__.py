"""tieout.yml, and the long forms that it shares with the Python API. Importing any of it loads pydantic."""
