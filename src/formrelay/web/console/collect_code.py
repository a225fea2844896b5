"""The QR code that sets up ODK Collect and KoboCollect."""

import base64
import json
import zlib

import segno
from markupsafe import Markup

_LONGEST_NAME = 60


def collect_settings(server_url: str, project: str) -> str:
    """Base64 of zlib of JSON. Collect wants both "general" and "admin", even when one is empty."""
    settings = {
        "general": {"server_url": server_url, "form_update_mode": "match_exactly", "autosend": "wifi_and_cellular"},
        "admin": {},
        "project": {"name": project[:_LONGEST_NAME]},
    }
    return base64.b64encode(zlib.compress(json.dumps(settings).encode())).decode()


def collect_code(server_url: str, project: str) -> Markup:
    """Black on white whatever the page's colours, or cameras miss it."""
    code = segno.make_qr(collect_settings(server_url, project), error="m")
    return Markup(code.svg_inline(omitsize=True, dark="#000", light="#fff", svgclass=None, lineclass=None))
