from fixtures.repository import repo

__all__ = ["repo"]
