from tieout.engine.user_sql import checked_where, subquery

__all__ = ["checked_where", "subquery"]
