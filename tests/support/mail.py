"""A real SMTP server on loopback that keeps what it gets."""

import asyncio
from email import message_from_bytes, policy

import pytest
from aiosmtpd.smtp import SMTP


class MailServer:
    def __init__(self, host="127.0.0.1", tls=None, **options):
        self.messages = []
        self.envelopes = []
        self.refusing = False  # True for a passing fault, or the reply to give
        self.refused_addresses = {}  # each with its reply
        self.refused_messages = []
        self._host, self._tls, self._options = host, tls, options

    async def __aenter__(self):
        self._server = await asyncio.get_running_loop().create_server(
            lambda: SMTP(self, hostname="localhost", **self._options), self._host, 0, ssl=self._tls
        )
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"smtp://{self._host}:{self.port}"
        return self

    async def __aexit__(self, *exception):
        self._server.close()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refused_addresses:
            return self.refused_addresses[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = message_from_bytes(envelope.content, policy=policy.default)
        if self.refusing:
            self.refused_messages.append(message)
            return "451 Try again later" if self.refusing is True else self.refusing
        self.messages.append(message)
        self.envelopes.append(envelope)
        return "250 OK"


@pytest.fixture
async def mail(server):
    """The mail server of `server`."""
    async with MailServer() as listening:
        await server.restart(smtp_url=listening.url, mail_from="Field relay <relay@example.org>")
        yield listening
