"""Databases. Each has a package here, whose `__init__.py` declares what it can do; `registry` finds them.

The modules beside those packages are what all databases share, and name none of them.
"""
