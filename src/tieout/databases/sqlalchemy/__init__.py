"""Any other database, through SQLAlchemy. It declares no `Backend`: it takes every URL that none of them does."""
