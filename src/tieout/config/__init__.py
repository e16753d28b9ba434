"""Reading tieout.yml, and the long forms of options that it shares with the Python API. Most of this loads pydantic."""
