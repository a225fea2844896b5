"""Measures a backfill into PostgreSQL against dlt's merge, and a live submission's delay. From the project's root:

python -m benchmarks.tables [--submissions 100000] [--live 1000]
"""

import argparse
import asyncio
import tempfile
from pathlib import Path
from statistics import median, quantiles
from time import perf_counter
from typing import Any

import aiohttp
from psycopg import AsyncConnection

from benchmarks.relay.errors import Unmeasurable
from benchmarks.relay.filling import multiply
from benchmarks.relay.installation import Api
from benchmarks.relay.postgres_server import postgres_server
from benchmarks.relay.processes import clear_environment, free_port, peak_memory, processor_seconds, started
from benchmarks.tables import dlt_merge, households
from formrelay.base.settings import StorageSettings
from tests.support.process import COMMAND, new_owner_token, storage_flags

_LIVE_PAUSE_SECONDS = 0.02
_PATIENCE_SECONDS = 600
# Counting the rows would take time from the writer. The ids of the copies rise, and only their original's is higher.
_LAST_WRITTEN = "SELECT max(_respondent_id) FROM (SELECT _respondent_id FROM households ORDER BY _id DESC LIMIT 2) last"
_ANNOUNCE = """
    CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NOTIFY arrived; RETURN NULL; END';
    CREATE TRIGGER announce AFTER INSERT ON households EXECUTE FUNCTION announce();
    LISTEN arrived
"""


async def _value(database: AsyncConnection[Any], query: str) -> Any:
    [(value,)] = await (await database.execute(query)).fetchall()
    return value


async def _check_complete(database: AsyncConnection[Any], table: str, count: int) -> None:
    for name, expected in ((table, count), (f"{table}__members", count * households.ENTRIES)):
        if (found := await _value(database, f"SELECT count(*) FROM {name}")) != expected:
            raise Unmeasurable(f"{name} has {found} rows, not {expected}.")


async def _submit(api: Api) -> None:
    await api.call("POST", "/api/forms/households/submissions", json={"answers": households.answers()})


async def _backfill_seconds(api: Api, database: AsyncConnection[Any], url: str, count: int) -> float:
    began = perf_counter()
    await api.add_destination("households", url)
    async with asyncio.timeout(_PATIENCE_SECONDS):
        while await _value(database, _LAST_WRITTEN) != count:
            await asyncio.sleep(0.02)
    seconds = perf_counter() - began
    await _check_complete(database, "households", count)
    return seconds


async def _live_delays(api: Api, database: AsyncConnection[Any], count: int) -> list[float]:
    """A notification is sent when its transaction commits, which is when a reader can see the row."""
    await database.execute(_ANNOUNCE)
    delays = []
    for _ in range(count):
        began = perf_counter()
        await _submit(api)
        if not [each async for each in database.notifies(timeout=30, stop_after=1)]:
            raise Unmeasurable("A live submission did not arrive.")
        delays.append(perf_counter() - began)
        await asyncio.sleep(_LIVE_PAUSE_SECONDS)
    return delays


async def measure(folder: Path, count: int, live: int) -> None:
    storage, port = StorageSettings(folder / "data"), free_port()
    token = await new_owner_token(storage)
    serve = (*COMMAND, "serve", f"--port={port}", "--allow=127.0.0.1", *storage_flags(storage))
    async with (
        postgres_server() as (url, server_pid),
        await AsyncConnection.connect(url, autocommit=True) as database,
        aiohttp.ClientSession() as session,
    ):
        api = Api(session, port, token)
        async with started(*serve, log=folder / "filling.log", ready="Listening on"):
            await api.call("POST", "/api/forms", json=households.FORM)
            await _submit(api)
        multiply(storage, {"households": count})
        async with started(*serve, log=folder / "formrelay.log", ready="Listening on") as pid:
            before = processor_seconds(pid), processor_seconds(server_pid)
            own = await _backfill_seconds(api, database, url, count)
            used = processor_seconds(pid) - before[0], processor_seconds(server_pid) - before[1]
            print(f"formrelay: {count / own:,.0f} a second ({own:.1f} s), in {peak_memory(pid) / 2**20:.0f} MiB")
            print(f"  processor: {used[0]:.1f} s in formrelay, and {used[1]:.1f} s in the database")
            delays = await _live_delays(api, database, live)
            print(f"live: 99% within {quantiles(delays, n=100)[-1] * 1000:.1f} ms; median {median(delays) * 1000:.1f}")
        await database.execute("CHECKPOINT")  # so that dlt does not pay for what formrelay wrote
        other = dlt_merge.seconds(url, count, folder / "dlt")
        await _check_complete(database, "dlt.households", count)
        print(f"dlt: {count / other:,.0f} a second ({other:.1f} s). formrelay has {other / own:.2f} times its rate")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--submissions", type=int, default=100_000)
    parser.add_argument("--live", type=int, default=1000)
    arguments = parser.parse_args()
    clear_environment()
    with tempfile.TemporaryDirectory(prefix="formrelay-benchmark-") as scratch:
        asyncio.run(measure(Path(scratch), arguments.submissions, arguments.live))
