"""The request that a destination gets, built but not sent, and with no secret in it."""

from typing import Any

from msgspec import Struct

from formrelay.app.access import Caller, find_delivery, find_form
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent, NotFound, TooLarge
from formrelay.base.limits import Limits
from formrelay.base.threads import run_in_thread
from formrelay.delivery.courier import Courier, Parcel
from formrelay.delivery.transports import FtpRequest
from formrelay.destinations import signing
from formrelay.destinations.events import event_to_repeat
from formrelay.destinations.settings import Secrets, read_destination
from formrelay.forms.answers import Revision
from formrelay.forms.conditions import Condition, matches, parse_condition
from formrelay.forms.model import Form
from formrelay.payloads.made_up import made_up_revision
from formrelay.store.engine.pages import Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import destinations, forms, revisions
from formrelay.store.queries.destinations import Destination

RECENT = 100
HIDDEN = "••••••••"
_OPEN_HEADERS = ("content-type", "webhook-id")
_FRESH_HEADERS = ("webhook-timestamp", "webhook-signature")


class ShownRequest(Struct, frozen=True):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None


class Draft(Struct):
    """What a destination would do, were it saved as it is typed now."""

    recent: int
    matching: int = 0
    condition_problem: str | None = None
    respondent_id: int = 0  # of the submission in `request`; 0 for made-up answers
    request: ShownRequest | None = None
    problem: str | None = None


class Previews:
    def __init__(self, store: Store, courier: Courier, clock: Clock, limits: Limits) -> None:
        self._database = store.database
        self._keys = store.keys
        self._courier = courier
        self._clock = clock
        self._limits = limits

    async def draft(self, caller: Caller, form_name: str, when: str, document: dict[str, Any]) -> Draft:
        def read(tx: Transaction) -> tuple[int, Form, list[Revision]]:
            stored = find_form(tx, caller, form_name)
            recent = revisions.newest_of_form(tx, stored.id, Paging(RECENT, newest_first=True)).items
            return stored.id, forms.definition(tx, stored.id, stored.version), recent

        form_id, form, recent = await self._database.read(read, slow=True)
        draft = Draft(len(recent))
        try:
            condition = await run_in_thread(lambda: parse_condition(when, form, self._limits))
            matching = await run_in_thread(lambda: [revision for revision in recent if matches(condition, revision)])
        except BadContent as error:
            matching, draft.condition_problem = recent, str(error)
        revision = matching[0] if matching else made_up_revision(form, form_id, self._clock.now())
        draft.matching, draft.respondent_id = len(matching), revision.respondent_id
        try:
            settings, secrets = read_destination(document, None, Secrets(signing.new_secret()))
            sealed = destinations.seal(secrets, self._keys)
            unsaved = Destination(0, caller.owner_id, form_id, 0, "", 0, None, 0, settings, Condition(), sealed)
            draft.request = await self._shown(Parcel("…", unsaved, revision, event_to_repeat(revision.number)))
        except (BadContent, TooLarge) as error:
            draft.problem = str(error)
        return draft

    async def request_of(self, caller: Caller, delivery_id: str) -> ShownRequest:
        """Requests are not stored, so this is built with the destination's settings as they are now."""

        def pack(tx: Transaction) -> Parcel:
            delivery = find_delivery(tx, caller, delivery_id)
            destination = destinations.get(tx, delivery.destination_id)
            revision = revisions.find(tx, delivery.respondent_id, delivery.revision)
            if destination is None:
                raise NotFound("Its destination has been removed, so the request cannot be shown.")
            if revision is None or (revision.deleted and delivery.event != "deleted"):
                raise NotFound("The submission has been deleted, and the request with it.")
            return Parcel(delivery.id, destination, revision, delivery.event)

        return await self._shown(await self._database.read(pack, slow=True))

    async def _shown(self, parcel: Parcel) -> ShownRequest:
        request = await run_in_thread(lambda: self._courier.build(parcel))
        if isinstance(request, FtpRequest):
            payload = request.files[-1]
            body = b"".join([chunk async for chunk in payload.content()])
            return ShownRequest("UPLOAD", f"{request.url.rstrip('/')}/{payload.name}", {}, body)
        own = parcel.destination.open_secrets(self._keys).headers
        headers = {name: HIDDEN if name in own else _open(name, value) for name, value in request.headers.items()}
        return ShownRequest(request.method, request.url, headers, request.body)


def _open(name: str, value: str) -> str:
    if name in _FRESH_HEADERS:
        return "(new at each attempt)"
    return value if name.lower() in _OPEN_HEADERS else HIDDEN
