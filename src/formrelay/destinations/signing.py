"""Signatures, as Standard Webhooks 1.0 describes them."""

import base64
import hmac
import secrets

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
    signed = f"{delivery_id}.{timestamp}.".encode(), content
    signature = " ".join(_sign(secret, signed) for secret, _ in ((keys.signing, now), *_ending(keys, now)))
    return {"webhook-id": delivery_id, "webhook-timestamp": timestamp, "webhook-signature": signature}


def _sign(secret: str, signed: tuple[bytes, bytes | Packed]) -> str:
    key = base64.b64decode(secret.removeprefix(_PREFIX))
    head, content = signed
    signature = hmac.new(key, head, "sha256")
    for chunk in [content] if isinstance(content, bytes) else content:
        signature.update(chunk)
    return "v1," + base64.b64encode(signature.digest()).decode()
