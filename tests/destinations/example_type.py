"""An example type of destination: one line of text for each event, to a TCP port."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit

from formrelay.destinations.interface import HIDDEN, DestinationType, Message, Preview, Resources, Session
from formrelay.destinations.retries import RETRY_FOR_A_DAY, Result
from formrelay.destinations.settings import SIGN_IN, Secrets, Setting, Settings
from formrelay.net.outcomes import failure

_PORT = 7070


class LineSettings(Settings, frozen=True, kw_only=True):
    greeting: Annotated[str, Setting("Greeting", "The line's first word.")] = "hello"
    letters: Annotated[Literal["small", "capital"], Setting("Letters", "How the event is written.")] = "small"


class LineSecrets(Secrets, frozen=True, kw_only=True):
    passcode: Annotated[str, Setting("Passcode", "The line's last word.", SIGN_IN)]


_Message = Message[LineSettings, LineSecrets]


def _line(message: _Message, passcode: str) -> bytes:
    event = message.event.upper() if message.settings.letters == "capital" else message.event
    return f"{message.settings.greeting} {event} {message.revision.respondent_id} {passcode}\n".encode()


class Line(DestinationType[LineSettings, LineSecrets]):
    name = "line"
    title = "Line"
    summary = "Writes a line of text to a TCP port."
    ports: ClassVar = {"line": (_PORT,)}
    schedule = RETRY_FOR_A_DAY
    success = 'the reply "ok"'
    settings_struct = LineSettings
    secrets_struct = LineSecrets

    def preview(self, message: _Message, resources: Resources) -> Preview:
        return Preview("WRITE", message.settings.url, body=_line(message, HIDDEN))

    def open_session(self, resources: Resources) -> "_Session":
        return _Session(resources)


class _Session(Session[LineSettings, LineSecrets]):
    async def send(self, messages: Sequence[_Message]) -> list[Result]:
        return [await self._write(message) for message in messages]

    async def _write(self, message: _Message) -> Result:
        url, timeout = urlsplit(message.settings.url), message.settings.timeout
        try:
            async with asyncio.timeout(timeout):
                connected = await self.resources.network.dialer.dial(url.scheme, url.hostname or "", url.port or _PORT)
                reader, writer = await asyncio.open_connection(sock=connected)
                with closing(writer):
                    writer.write(_line(message, message.secrets.passcode))
                    reply = await reader.readuntil()
        except Exception as error:
            return Result.of("retry", failure(error, timeout))
        return Result("delivered") if reply == b"ok\n" else Result("permanent", error="The receiver refused the line.")


TYPE = Line()
