from tests.support.console import console, page

__all__ = ["console", "page"]
