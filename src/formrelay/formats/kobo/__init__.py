"""Reads KoboToolbox's assets, which are forms, and its records. Calls to Kobo's API do not belong here."""

from formrelay.formats.kobo.asset import VALIDATION_STATUS, is_asset, read_asset
from formrelay.formats.kobo.records import (
    Identity,
    Page,
    is_page,
    is_record,
    kobo_identity,
    kobo_nodes,
    kobo_version,
    read_kobo_record,
    read_page,
    state_key,
)

__all__ = [
    "VALIDATION_STATUS",
    "Identity",
    "Page",
    "is_asset",
    "is_page",
    "is_record",
    "kobo_identity",
    "kobo_nodes",
    "kobo_version",
    "read_asset",
    "read_kobo_record",
    "read_page",
    "state_key",
]
