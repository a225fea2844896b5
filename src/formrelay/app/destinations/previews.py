"""The request that a destination gets, built but not sent, and with no secret in it."""

import dataclasses
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from formrelay.app.access import Caller, find_delivery, find_destination, find_form
from formrelay.app.destinations.configuration import unsaved_destination, with_stable_keys
from formrelay.app.destinations.templates import try_templates, with_template_keys
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent, NotFound, TooLarge
from formrelay.base.limits import Limits
from formrelay.base.threads import run_in_thread
from formrelay.delivery.outbound import Outbound
from formrelay.destinations import signing
from formrelay.destinations.documents import read_destination
from formrelay.destinations.events import event_to_repeat
from formrelay.destinations.interface import AnyMessage, Preview
from formrelay.destinations.registry import type_of
from formrelay.destinations.settings import Secrets, Settings
from formrelay.destinations.templating import in_turn
from formrelay.forms.answers import Revision
from formrelay.forms.conditions import matches, parse_condition
from formrelay.forms.model import Form
from formrelay.payloads.links import ExampleLinks
from formrelay.payloads.made_up import made_up_revision
from formrelay.store.engine.pages import Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import destinations, forms, revisions
from formrelay.store.queries.destinations import Destination

RECENT = 100
_LARGEST_FOR_A_PAGE = 4 * 1024 * 1024


class Draft(Struct):
    """What a destination would do if it were saved as it is typed now."""

    recent: int
    matching: int = 0
    condition_problem: str | None = None
    respondent_id: int = 0  # of the submission in `request`; 0 for made-up answers
    request: Preview | None = None
    deletion: Preview | None = None  # if a destination with templates sends deletions
    problem: str | None = None


class Previews:
    def __init__(self, store: Store, outbound: Outbound, clock: Clock, limits: Limits) -> None:
        self._database = store.database
        self._keys = store.keys
        self._outbound = outbound
        self._clock = clock
        self._limits = limits

    async def draft(
        self, caller: Caller, form_name: str, when: str, document: dict[str, Any], before: Settings | None
    ) -> Draft:
        """`before` is the stored settings, if the destination is being edited."""
        form_id, versions, recent = await self._database.read(partial(_recent, caller, form_name), slow=True)
        draft, form = Draft(len(recent)), versions[0]
        try:
            condition = await run_in_thread(lambda: parse_condition(when, form, self._limits, versions[1:]))
            matching = await run_in_thread(lambda: [revision for revision in recent if matches(condition, revision)])
        except BadContent as error:
            matching, draft.condition_problem = recent, str(error)
        revision = matching[0] if matching else made_up_revision(form, form_id, self._clock.now())
        draft.matching, draft.respondent_id = len(matching), revision.respondent_id
        try:
            settings, secrets = read_destination(document, None, Secrets(signing.new_secret()))
            self._outbound.check_available(type_of(settings))
            settings = await run_in_thread(
                lambda: with_template_keys(with_stable_keys(settings, versions), versions, before)
            )
            await try_templates(settings, form, caller.owner_id, None)
            sealed = destinations.seal(secrets, self._keys)
            unsaved = unsaved_destination(caller.owner_id, form_id, settings, sealed)
            example = await self._example(unsaved, revision)
            draft.request = await self._for_a_page(example)
            if settings.template_keys and "deleted" in unsaved.events:
                draft.deletion = await self._for_a_page(replace(example, event="deleted"))
        except (BadContent, TooLarge) as error:
            draft.problem = str(error)
        return draft

    async def of_destination(self, caller: Caller, destination_id: int) -> Preview:
        """What a saved destination would get for its newest matching submission, or for made-up answers."""
        destination = await self._database.read(lambda tx: find_destination(tx, caller, destination_id))
        form_id, (form, *_), recent = await self._database.read(
            partial(_recent, caller, str(destination.form_id)), slow=True
        )
        revision = await run_in_thread(
            lambda: next((each for each in recent if matches(destination.condition, each)), None)
        )
        revision = revision or made_up_revision(form, form_id, self._clock.now())
        return await self._preview(await self._example(destination, revision), self._limits)

    async def request_of(self, caller: Caller, delivery_id: str) -> Preview:
        """A delivery's request. Requests are not stored, so it is built with the destination's current settings."""

        def build(tx: Transaction) -> AnyMessage:
            delivery = find_delivery(tx, caller, delivery_id)
            destination = destinations.get(tx, delivery.destination_id)
            revision = revisions.find(tx, delivery.respondent_id, delivery.revision)
            if destination is None:
                raise NotFound("Its destination has been removed, so the request cannot be shown.")
            if revision is None or (revision.deleted and delivery.event != "deleted"):
                raise NotFound("The submission has been deleted, and the request with it.")
            return self._outbound.message(tx, delivery.id, destination, revision, delivery.event)

        return await self._for_a_page(await self._database.read(build, slow=True))

    async def _example(self, destination: Destination, revision: Revision) -> AnyMessage:
        """A message whose links open nothing, since a preview is copied and passed on without care."""
        event = event_to_repeat(revision.number)
        message = await self._database.read(
            lambda tx: self._outbound.message(tx, "…", destination, revision, event), slow=True
        )
        return replace(message, links=ExampleLinks())

    async def _for_a_page(self, message: AnyMessage) -> Preview:
        """A page asks while somebody types, and shows only a payload's beginning. So a vast one is not built."""
        if self._limits.payload_bytes <= _LARGEST_FOR_A_PAGE:
            return await self._preview(message, self._limits)
        try:
            return await self._preview(message, dataclasses.replace(self._limits, payload_bytes=_LARGEST_FOR_A_PAGE))
        except TooLarge:
            raise TooLarge("This request is too large to show here.") from None

    async def _preview(self, message: AnyMessage, limits: Limits) -> Preview:
        build = partial(self._outbound.preview, message, limits)
        has_templates = bool(message.settings.template_keys)
        return await (in_turn(message.owner_id, None, build) if has_templates else run_in_thread(build))


def _recent(caller: Caller, form_name: str, tx: Transaction) -> tuple[int, list[Form], list[Revision]]:
    """A form's id, its versions (newest first) and its newest submissions."""
    stored = find_form(tx, caller, form_name)
    recent = revisions.newest_of_form(tx, stored.id, Paging(RECENT, newest_first=True)).items
    return stored.id, forms.definitions(tx, stored), recent
