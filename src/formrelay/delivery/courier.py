"""Turns an event of a revision into the request that its destination wants, and sends it."""

import asyncio
import base64
import re
from collections.abc import AsyncIterator
from functools import partial

from msgspec import Struct

from formrelay.base.clock import Clock
from formrelay.base.limits import Limits
from formrelay.delivery.transports import FtpFile, FtpRequest, HttpRequest, Transports
from formrelay.destinations.events import Event
from formrelay.destinations.retries import Outcome
from formrelay.destinations.settings import Secrets
from formrelay.destinations.signing import signature_headers
from formrelay.destinations.urls import is_ftp, queue_url, wire_url
from formrelay.forms.answers import Revision, files_in
from formrelay.forms.selection import select
from formrelay.payloads.links import LinkScope, LinkSigner, SignedLinks
from formrelay.payloads.sender import build_payload
from formrelay.payloads.trigger import trigger_query
from formrelay.store.opening import Store
from formrelay.store.queries.destinations import Destination

_UNSAFE_IN_NAME = re.compile(r"[^A-Za-z0-9._-]+")
_LONGEST_NAME = 80


class Parcel(Struct, frozen=True):
    delivery_id: str
    destination: Destination
    revision: Revision
    event: Event
    test: bool = False


class _AttachedLinks(Struct, frozen=True):
    """With `attach_files`, a file's value is its name beside the payload."""

    signed: SignedLinks
    names: dict[str, str]

    def file(self, file_id: str) -> str:
        return self.names.get(file_id) or self.signed.file(file_id)

    def report(self) -> str:
        return self.signed.report()

    def report_pdf(self) -> str:
        return self.signed.report_pdf()


class Courier:
    def __init__(self, store: Store, transports: Transports, signer: LinkSigner, clock: Clock, limits: Limits) -> None:
        self.transports = transports
        self._store = store
        self._signer = signer
        self._clock = clock
        self._limits = limits

    async def send(self, parcel: Parcel, *, large: bool) -> Outcome:
        """Raises only if no request can be built. A `large` revision is built off the event loop."""
        if large or parcel.destination.settings.payload.data == "full":
            return await self.transports.send(await asyncio.to_thread(self.build, parcel))
        return await self.transports.send(self.build(parcel))

    def build(self, parcel: Parcel) -> HttpRequest | FtpRequest:
        destination, revision = parcel.destination, parcel.revision
        settings, secrets = destination.settings, destination.open_secrets(self._store.keys)
        url = wire_url(queue_url(settings.url), revision)
        if is_ftp(url):
            return self._upload(parcel, url, secrets)
        if settings.kind == "trigger":
            address, _, own_query = url.partition("?")
            query = "&".join(filter(None, (own_query, trigger_query(revision, parcel.event))))
            return HttpRequest(
                "GET", f"{address}?{query}", self._headers(parcel, secrets, query.encode()), None, settings.timeout
            )
        body = build_payload(revision, parcel.event, settings.payload, self._links(parcel), self._limits)
        headers = self._headers(parcel, secrets, body)
        if "content-type" not in map(str.lower, secrets.headers):
            headers["Content-Type"] = settings.payload.content_type
        return HttpRequest("POST", url, headers, body, settings.timeout)

    def _links(self, parcel: Parcel) -> SignedLinks:
        scope = LinkScope(parcel.destination.id, parcel.revision.respondent_id, parcel.revision.number)
        return self._signer.links(scope, parcel.destination.link_salt)

    def _headers(self, parcel: Parcel, secrets: Secrets, signed: bytes) -> dict[str, str]:
        headers = secrets.headers | signature_headers(secrets, parcel.delivery_id, signed, self._clock.now())
        if secrets.bearer:
            headers["Authorization"] = f"Bearer {secrets.bearer}"
        elif secrets.username is not None:
            headers["Authorization"] = (
                "Basic " + base64.b64encode(f"{secrets.username}:{secrets.password}".encode()).decode()
            )
        if parcel.test:
            headers["formrelay-test"] = "1"
        return headers

    def _upload(self, parcel: Parcel, url: str, secrets: Secrets) -> FtpRequest:
        settings, revision = parcel.destination.settings, parcel.revision
        stem = f"{revision.form_id}-{revision.respondent_id}-r{revision.number}"
        attach = settings.attach_files and parcel.event != "deleted" and not parcel.test
        names = _attachment_names(select(revision, settings.payload.only), stem) if attach else {}
        links = _AttachedLinks(self._links(parcel), names)
        body = build_payload(revision, parcel.event, settings.payload, links, self._limits)

        async def content() -> AsyncIterator[bytes]:
            yield body

        suffix = "test" if parcel.test else settings.payload.format
        files = [FtpFile(name, partial(self._store.files.read, file_id)) for file_id, name in names.items()]
        files.append(FtpFile(f"{stem}{'-deleted' if parcel.event == 'deleted' else ''}.{suffix}", content))
        return FtpRequest(
            url,
            secrets.username,
            secrets.password,
            files,
            settings.timeout,
            rename=settings.rename,
            remove=parcel.test,
            channel=None if parcel.test else parcel.destination.queue_id,
            make_folder="{" in settings.url,
        )


def _attachment_names(revision: Revision, stem: str) -> dict[str, str]:
    """By file id. The names are plain and numbered, since respondents choose their own and two may be the same."""
    held = {file["id"]: file["name"] for file in files_in(revision.form, revision.answers) if "id" in file}
    return {
        file_id: f"{stem}-{number}-{_UNSAFE_IN_NAME.sub('_', name)[-_LONGEST_NAME:]}"
        for number, (file_id, name) in enumerate(held.items(), 1)
    }
