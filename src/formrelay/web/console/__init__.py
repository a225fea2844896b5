"""The console."""

from litestar import Router


def console_routes() -> list[Router]:
    return []
