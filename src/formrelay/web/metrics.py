"""Metrics."""

from litestar import Router


def metrics_routes() -> list[Router]:
    return []
