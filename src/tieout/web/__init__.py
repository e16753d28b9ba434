"""The page and the JSON API of `tieout serve`: a thin shell over tieout.jobs.loads."""
