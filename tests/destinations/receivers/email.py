from contextlib import asynccontextmanager

from aiosmtpd.smtp import AuthResult

from tests.destinations.receivers import Conforming, copy_from_events
from tests.support.mail import MailServer

_FIELDS = {
    "url": "mailto:desk@example.org",
    "events": ["created", "modified", "deleted"],
    "subject": "{{ event }} {{ submission.number }} {{ submission.revision }}",
}


@asynccontextmanager
async def receiver(tmp_path, request):
    def sign_in(smtp, session, envelope, mechanism, credentials):
        return AuthResult(success=tuple(credentials) == (b"relay", b"hidden-password"), auth_data=credentials)

    def events():
        for message in mail.messages:
            event, number, revision = message["Subject"].split()[-3:]
            yield event, int(number), int(revision)

    def everything():
        parts = (part for message in mail.messages for part in message.walk() if not part.is_multipart())
        return b"".join(
            [*(each.content for each in mail.envelopes), *(part.get_payload(decode=True) for part in parts)]
        )

    async with MailServer(authenticator=sign_in, auth_require_tls=False) as mail:
        yield Conforming(
            mail.port,
            lambda port: dict(_FIELDS),
            ["hidden-password"],
            lambda: copy_from_events(events()),
            everything,
            server_settings=lambda port: {"smtp_url": f"smtp://relay:hidden-password@127.0.0.1:{port}"},
        )
