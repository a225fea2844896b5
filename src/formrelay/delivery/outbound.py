"""Turns stored deliveries into messages, and hands them to their destination's type."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from formrelay.base.keys import Keys
from formrelay.base.limits import Limits
from formrelay.destinations.events import Event
from formrelay.destinations.interface import AnyMessage, AnyType, Message, Preview, Resources, Session
from formrelay.destinations.registry import type_of
from formrelay.destinations.retries import Result
from formrelay.forms.answers import Revision
from formrelay.payloads.links import LinkScope, LinkSigner
from formrelay.store.queries.destinations import Destination


class Outbound:
    def __init__(self, keys: Keys, signer: LinkSigner, resources: Resources) -> None:
        self._keys = keys
        self._signer = signer
        self._resources = resources

    def message_maker(self, destination: Destination) -> Callable[[str, Revision, Event, bool], AnyMessage]:
        """Makes a destination's messages from a delivery's id, its revision, its event, and whether it is large."""
        secrets = destination.open_secrets(self._keys)

        def make(delivery_id: str, revision: Revision, event: Event, large: bool) -> AnyMessage:
            scope = LinkScope(destination.id, revision.respondent_id, revision.number)
            links = self._signer.links(scope, destination.link_salt)
            ids = destination.id, destination.owner_id
            return Message(delivery_id, event, revision, destination.settings, secrets, links, False, large, *ids)

        return make

    def message(
        self, delivery_id: str, destination: Destination, revision: Revision, event: Event, *, test: bool = False
    ) -> AnyMessage:
        return replace(self.message_maker(destination)(delivery_id, revision, event, True), test=test)

    def check_available(self, own: AnyType) -> None:
        own.check_available(self._resources)

    def preview(self, message: AnyMessage, limits: Limits) -> Preview:
        return type_of(message.settings).preview(message, replace(self._resources, limits=limits))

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
        finally:
            self._free[own].append(session)
