"""Signatures, as Standard Webhooks 1.0 describes them."""

import base64
import hmac
import secrets
from functools import lru_cache
from itertools import chain

from msgspec.structs import replace

from formrelay.base.clock import DAY, SECOND
from formrelay.base.errors import Conflict
from formrelay.base.packed import Packed
from formrelay.destinations.settings import Secrets

_PREFIX = "whsec_"
ROTATION_OVERLAP = DAY
_MOST_ENDING = 20  # so that the header stays short


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def rotated(old: Secrets, now: int) -> Secrets:
    """The secrets with a new one for signing. Each earlier one keeps its own 24 hours."""
    earlier = _ending(old, now)
    if len(earlier) >= _MOST_ENDING:
        raise Conflict(f"The secret has been rotated {_MOST_ENDING} times in 24 hours. Try again later.")
    until = now + ROTATION_OVERLAP
    return replace(
        old, signing=new_secret(), previous_signing=old.signing, previous_until=until, earlier_signing=earlier
    )


def _ending(keys: Secrets, now: int) -> tuple[tuple[str, int], ...]:
    """The secrets that were replaced but still sign, each with its end."""
    replaced = ((keys.previous_signing, keys.previous_until), *keys.earlier_signing)
    return tuple((secret, until) for secret, until in replaced if secret and now < until)


def signature_headers(keys: Secrets, delivery_id: str, content: bytes | Packed, now: int) -> dict[str, str]:
    timestamp = str(now // SECOND)
    head = f"{delivery_id}.{timestamp}.".encode()
    signature = _sign(keys.signing, head, content)
    for secret, _ in _ending(keys, now) if keys.previous_signing else ():
        signature += " " + _sign(secret, head, content)
    return {"webhook-id": delivery_id, "webhook-timestamp": timestamp, "webhook-signature": signature}


def _sign(secret: str, head: bytes, content: bytes | Packed) -> str:
    signature = _keyed(secret).copy()
    for chunk in (head, content) if isinstance(content, bytes) else chain([head], content):
        signature.update(chunk)
    return "v1," + base64.b64encode(signature.digest()).decode()


@lru_cache(1024)
def _keyed(secret: str) -> hmac.HMAC:
    """Setting up a key takes longer than signing a payload with it."""
    return hmac.new(base64.b64decode(secret.removeprefix(_PREFIX)), digestmod="sha256")
