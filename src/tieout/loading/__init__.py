"""Loading a file into a table, so that every row is accounted for as loaded, rejected or duplicate.

`job` has the steps of a load. The code for each database is its writer, in tieout.databases.
The package is not called `load`, as importing it would then replace the function `tieout.load`.
"""
