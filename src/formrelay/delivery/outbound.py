"""Turns stored deliveries into messages, and hands them to their destination's type."""

from collections.abc import Sequence
from typing import Any

from formrelay.base.keys import Keys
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

    def message(
        self,
        delivery_id: str,
        destination: Destination,
        revision: Revision,
        event: Event,
        *,
        test: bool = False,
        large: bool = True,
    ) -> AnyMessage:
        scope = LinkScope(destination.id, revision.respondent_id, revision.number)
        links, secrets = self._signer.links(scope, destination.link_salt), destination.open_secrets(self._keys)
        return Message(delivery_id, event, revision, destination.settings, secrets, links, test, large)

    def preview(self, message: AnyMessage) -> Preview:
        return type_of(message.settings).preview(message, self._resources)

    def sessions(self) -> "OpenSessions":
        return OpenSessions(self._resources)


class OpenSessions:
    """The sessions of one run of a queue. Each type's is opened when it is first needed."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._open: dict[AnyType, Session[Any, Any]] = {}

    async def __aenter__(self) -> "OpenSessions":
        return self

    async def __aexit__(self, *exception: object) -> None:
        for session in self._open.values():
            await session.close()

    async def send(self, messages: Sequence[AnyMessage]) -> list[Result]:
        """Make one attempt at each message. All must be for one type of destination."""
        own = type_of(messages[0].settings)
        if own not in self._open:
            self._open[own] = own.open_session(self._resources)
        return await self._open[own].send(messages)
