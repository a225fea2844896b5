from contextlib import asynccontextmanager

from tests.destinations.receivers import Conforming, copy_from_events, event_in
from tests.support.receiver import Receiver


@asynccontextmanager
async def receiver(tmp_path, request):
    async with Receiver() as http:
        yield Conforming(
            http.port,
            lambda port: {
                "url": f"http://127.0.0.1:{port}/hook",
                "auth": {"username": "relay", "password": "hidden-password"},
                "headers": {"X-Key": "hidden-header"},
            },
            ["hidden-password", "hidden-header"],
            lambda: copy_from_events(event_in(each.body) for each in http.requests),
            lambda: b"".join(each.body for each in http.requests),
        )
