"""Carries uploads from a page that asks about them to the answer, in a signed hidden field."""

import hmac
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import msgspec

from formrelay.app.forms.held_uploads import HeldUpload
from formrelay.base.errors import Forbidden
from formrelay.forms.uploads import Upload
from formrelay.web.console.posted import fields_of, session_mac
from formrelay.web.request import RelayRequest


async def hold(request: RelayRequest, uploads: Sequence[Upload]) -> str:
    """Keeps uploads, and gives the value for the field `held`."""
    listed = msgspec.json.encode(await request.relay.held_uploads.hold(uploads)).decode()
    return f"{session_mac(request, 'held ' + listed)}.{listed}"


@asynccontextmanager
async def held_uploads(request: RelayRequest) -> AsyncIterator[list[Upload]]:
    mac, _, listed = fields_of(request).exact("held").partition(".")
    if not hmac.compare_digest(mac.encode(), session_mac(request, "held " + listed).encode()):
        raise Forbidden("That upload is from an earlier sign-in, so nothing was changed. Choose the file again.")
    async with request.relay.held_uploads.opened(msgspec.json.decode(listed, type=list[HeldUpload])) as uploads:
        yield uploads
