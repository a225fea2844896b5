"""How quickly the console's lists answer with many submissions: `python -m benchmarks.console_pages`.

The store is filled directly. Each submission answers the example form, whose answers take about 1 kB, and has one
delivery: 89% delivered, 1% failed, and the newest 10% pending in a paused queue. Then `formrelay serve` runs as a
process of its own, and each page is fetched over HTTP, one request at a time.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import aiohttp
from rich.console import Console as Terminal
from rich.table import Column, Table

from formrelay.app.access import Caller
from formrelay.app.forms.publishing import FormVersion
from formrelay.app.submissions import history
from formrelay.base.clock import DAY, Clock, iso
from formrelay.base.settings import StorageSettings
from formrelay.destinations.copies import Copy
from formrelay.store.opening import open_store
from formrelay.store.queries import attempts, copies, deliveries, forms
from tests.support.console import EMAIL, Console
from tests.support.example import example_revision
from tests.support.process import ServerProcess
from tests.support.receiver import Receiver
from tests.support.server import Server

OWNER = Caller(1)
BATCH = 2000


def pages(count):
    now = Clock().now()

    def listed(**query):
        return f"/forms/1/submissions?{urlencode(query)}"

    return {
        "Overview": "/",
        "Forms": "/forms",
        "Queues": "/queues",
        "One queue": "/queues/1",
        "Deliveries": "/deliveries",
        "Deliveries, failed": "/deliveries?state=failed",
        "Deliveries, none match": "/deliveries?state=discarded",
        "Submissions": listed(),
        "Submissions, last page": listed(after=50),
        "Submissions of one day": listed(since=iso(now - 4 * DAY), until=iso(now - 3 * DAY)),
        "Search, all match": listed(q="ZOË"),
        "Search, one in the middle": listed(q=f"visit-{count // 2:07}"),
        "Search, none match": listed(q="склад"),
        "Filter, a third match": listed(when="status.unsafe"),
        "Filter, none match": listed(when="readings.temp > 100 AND notes LIKE '%drill%'"),
    }


async def set_up(storage, receiver):
    """The form, a destination whose queue is paused, and the cookies of a signed-in owner."""
    async with Server(storage, Clock()) as server, Console(server) as console:
        api = await server.new_owner(EMAIL)
        await api.publish_example()
        destination = await api.add_destination(receiver.url, "site-inspection")
        await api.post(f"/api/queues/{destination['queue']}/pause")
        await console.welcome()
        return {cookie.key: cookie.value for cookie in console.session.cookie_jar}


def add_batch(numbers, count, tx):
    version = FormVersion(forms.get(tx, OWNER.owner_id, 1), 1, forms.definition(tx, 1, 1))
    example, now = example_revision().answers, Clock().now()
    for number in numbers:
        at = now - (count - number) * 7 * DAY // count
        answers = example | {"status": ("safe", "minor", "unsafe")[number % 3]}
        key, by = f"visit-{number:07}", f"tablet-{number % 20}"
        new = history.NewSubmission(OWNER, version, answers, (), key, {key: b""}, True, at, by)
        submission, _ = history.begin(tx, new, at)
        [(delivery, _)] = deliveries.add_all(tx, [(1, 1, submission.respondent_id, 1, "created")], at)
        copies.put(
            tx,
            1,
            submission.respondent_id,
            Copy(queued_revision=1, first_revision=1, last_delivery=delivery, ever_sent=True, state="in_step"),
            None,
        )
        if number < count * 0.9:
            state, status = ("delivered", 200) if number % 90 else ("failed", 404)
            attempts.add_all(tx, [(delivery, at, at + 20, status, None, "")])
            deliveries.end(tx, delivery, state, at + 20)


async def fill(storage, count):
    async with open_store(storage) as store:
        for first in range(0, count, BATCH):
            batch = partial(add_batch, range(first, min(first + BATCH, count)), count)
            await store.database.write(OWNER.owner_id, batch, slow=True)


async def milliseconds(session, path):
    started = time.perf_counter()
    async with session.get(path, allow_redirects=False) as reply:
        async for _ in reply.content.iter_any():
            pass
    if reply.status != 200:
        raise SystemExit(f"{path} answered {reply.status}.")
    return (time.perf_counter() - started) * 1000


async def measure(session, count, rounds):
    columns = (Column(heading, justify="right") for heading in ("first, ms", "median, ms", "slowest, ms"))
    table = Table("page", *columns, title=f"{count:,} submissions; {rounds} requests each after the first")
    for name, path in pages(count).items():
        first, *times = [await milliseconds(session, path) for _ in range(rounds + 1)]
        table.add_row(name, *(f"{each:.0f}" for each in (first, statistics.median(times), max(times))))
    return table


async def main(count, rounds):
    with tempfile.TemporaryDirectory() as folder:
        storage = StorageSettings(Path(folder) / "data")
        async with Receiver() as receiver:
            cookies = await set_up(storage, receiver)
            await fill(storage, count)
            async with ServerProcess(storage) as server, aiohttp.ClientSession(server.url, cookies=cookies) as session:
                Terminal().print(await measure(session, count, rounds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--submissions", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    asyncio.run(main(arguments.submissions, arguments.rounds))
