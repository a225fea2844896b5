from contextlib import asynccontextmanager

from tests.destinations.receivers import Conforming, copy_from_events, event_in
from tests.support.ftp import PASSWORD, USERNAME, FtpReceiver


@asynccontextmanager
async def receiver(tmp_path, request):
    with FtpReceiver(tmp_path / "ftp") as ftp:
        yield Conforming(
            ftp.port,
            lambda port: {"url": f"ftp://127.0.0.1:{port}/", "auth": {"username": USERNAME, "password": PASSWORD}},
            [PASSWORD],
            lambda: copy_from_events(sorted(map(event_in, ftp.files().values()), key=lambda event: event[1:])),
            lambda: "".join(ftp.commands).encode() + b"".join(ftp.files().values()),
        )
