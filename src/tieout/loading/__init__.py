"""The accounted load: every row of a file leaves as loaded, rejected or duplicate.

The package is not called `load`, as importing it would then replace the function `tieout.load`.
"""
