"""Signatures, as Standard Webhooks 1.0 describes them."""

import base64
import hmac
import secrets

from msgspec.structs import replace

from formrelay.base.clock import DAY, SECOND
from formrelay.destinations.settings import Secrets

_PREFIX = "whsec_"
ROTATION_OVERLAP = DAY


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def rotated(old: Secrets, now: int) -> Secrets:
    return replace(old, signing=new_secret(), previous_signing=old.signing, previous_until=now + ROTATION_OVERLAP)


def signature_headers(keys: Secrets, delivery_id: str, content: bytes, now: int) -> dict[str, str]:
    timestamp = str(now // SECOND)
    signed = f"{delivery_id}.{timestamp}.".encode() + content
    signature = _sign(keys.signing, signed)
    if keys.previous_signing and now < keys.previous_until:
        signature += " " + _sign(keys.previous_signing, signed)
    return {"webhook-id": delivery_id, "webhook-timestamp": timestamp, "webhook-signature": signature}


def _sign(secret: str, signed: bytes) -> str:
    key = base64.b64decode(secret.removeprefix(_PREFIX))
    return "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
