"""OpenRosa."""

from litestar import Router


def openrosa_routes() -> list[Router]:
    return []
