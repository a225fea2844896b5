"""Turns stored deliveries into messages, and hands them to their destination's type."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from msgspec.structs import replace

from formrelay.base.caches import SizedCache
from formrelay.base.errors import NotFound, Unavailable
from formrelay.base.keys import Keys, digest
from formrelay.base.limits import Limits
from formrelay.destinations.events import Event
from formrelay.destinations.interface import (
    AnyMessage,
    AnyTarget,
    AnyType,
    Message,
    Origin,
    Preview,
    Resources,
    Session,
    Target,
)
from formrelay.destinations.registry import type_of
from formrelay.destinations.retries import Result
from formrelay.destinations.settings import Secrets, Settings
from formrelay.forms.answers import Revision
from formrelay.payloads.links import LinkScope, LinkSigner
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import destinations, forms
from formrelay.store.queries.destinations import Destination

_OPENED_SECRETS_BYTES = 1024 * 1024


class Outbound:
    def __init__(self, keys: Keys, signer: LinkSigner, resources: Resources) -> None:
        self._keys = keys
        self._signer = signer
        self._resources = resources
        self._opened: SizedCache[bytes, Secrets] = SizedCache(_OPENED_SECRETS_BYTES)

    def origin(self, tx: Transaction, destination: Destination) -> Origin | None:
        """None unless the destination's type inspects its receiver."""
        if not destination.type.inspects_receiver:
            return None
        form = forms.get(tx, destination.owner_id, destination.form_id)
        if form is None:
            raise NotFound("The form has just been removed.")
        identity = digest(f"{self._keys.identity}/{form.id}/{form.created_at}").hex()[:32]
        all_settings = {each.id: each.settings for each in destinations.of_form(tx, form.id)}
        return Origin(identity, forms.definitions(tx, form), all_settings, destination.generation)

    def target(self, destination: Destination, origin: Origin) -> AnyTarget:
        return Target(destination.id, destination.settings, destination.open_secrets(self._keys), origin)

    def message_maker(
        self, destination: Destination, origin: Origin | None
    ) -> Callable[[str, Revision, Event, bool], AnyMessage]:
        """Makes a destination's messages from a delivery's id, its revision, its event, and whether it is large."""
        sealed = destination.secrets
        secrets = self._opened.get(sealed) or self._opened.put(
            sealed, destination.open_secrets(self._keys), len(sealed)
        )

        def make(delivery_id: str, revision: Revision, event: Event, large: bool) -> AnyMessage:
            scope = LinkScope(destination.id, revision.respondent_id, revision.number)
            links = self._signer.links(scope, destination.link_salt)
            last = destination.id, destination.owner_id, origin
            return Message(delivery_id, event, revision, destination.settings, secrets, links, False, large, *last)

        return make

    def message(
        self,
        tx: Transaction,
        delivery_id: str,
        destination: Destination,
        revision: Revision,
        event: Event,
        *,
        test: bool = False,
    ) -> AnyMessage:
        make = self.message_maker(destination, self.origin(tx, destination))
        return replace(make(delivery_id, revision, event, True), test=test)

    def check_available(self, own: AnyType) -> None:
        own.check_available(self._resources)

    def preview(self, message: AnyMessage, limits: Limits) -> Preview:
        return type_of(message.settings).preview(message, replace(self._resources, limits=limits))

    @asynccontextmanager
    async def session(self, settings: Settings) -> AsyncIterator[Session[Any, Any]]:
        session = type_of(settings).open_session(self._resources)
        try:
            yield session
        finally:
            await session.close()

    def sessions(self) -> "OpenSessions":
        return OpenSessions(self._resources)


class OpenSessions:
    """The sessions of one run of a queue. One is opened whenever an attempt finds none of its type that is free."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._free: defaultdict[AnyType, list[Session[Any, Any]]] = defaultdict(list)

    async def __aenter__(self) -> "OpenSessions":
        return self

    async def __aexit__(self, *exception: object) -> None:
        for sessions in self._free.values():
            for session in sessions:
                await session.close()

    async def send(self, messages: Sequence[AnyMessage]) -> list[Result]:
        """Make one attempt at each message. All must be for one destination."""
        own = type_of(messages[0].settings)
        session = self._free[own].pop() if self._free[own] else own.open_session(self._resources)
        try:
            return await session.send(messages)
        except Unavailable as error:  # a part of this server, such as the file store. No submission is at fault
            return [Result("retry", error=str(error))] * len(messages)
        finally:
            self._free[own].append(session)
