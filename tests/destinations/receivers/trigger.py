from contextlib import asynccontextmanager

from tests.destinations.receivers import Conforming, copy_from_events
from tests.support.receiver import Receiver


@asynccontextmanager
async def receiver(tmp_path, request):
    def events():
        for each in http.requests:
            yield each.query["event"], int(each.path.rpartition("/")[2]), int(each.query["revision"])

    async with Receiver() as http:
        yield Conforming(
            http.port,
            lambda port: {
                "url": f"http://127.0.0.1:{port}/{{RespondentID}}",
                "kind": "trigger",
                "auth": {"bearer": "hidden-bearer"},
            },
            ["hidden-bearer"],
            lambda: copy_from_events(events()),
            lambda: "".join(each.raw_query for each in http.requests).encode(),
        )
