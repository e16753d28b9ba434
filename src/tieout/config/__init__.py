"""tieout.yml."""
