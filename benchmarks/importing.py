"""Measures `formrelay submit` of a large file against dlt's load of the same records. From the project's root:

python -m benchmarks.importing [--records 100000]
"""

import argparse
import asyncio
import csv
import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import aiohttp

from benchmarks.relay import machine
from benchmarks.relay.errors import Unmeasurable
from benchmarks.relay.installation import Api
from benchmarks.relay.postgres_server import postgres_server
from benchmarks.relay.processes import clear_environment, free_port, peak_memory, processor_seconds, started
from benchmarks.tables import dlt_merge, households
from formrelay.base.settings import StorageSettings
from tests.support.process import COMMAND, new_owner_token, storage_flags

_ROUNDS = 3


def _write_json_lines(path: Path, count: int) -> None:
    with path.open("w") as file:
        for number in range(count):
            print(json.dumps({"key": f"household-{number}", "answers": households.answers()}), file=file)


def _write_table(path: Path, count: int) -> None:
    answers = {key: answer for key, answer in households.answers().items() if key != "members"}
    cells = [" ".join(answer) if isinstance(answer, list) else answer for answer in answers.values()]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["key", *answers], *([f"household-{number}", *cells] for number in range(count))])


async def _import_seconds(count: int, records: Path, folder: Path) -> float:
    """From the command's start to its end, into a new server on SQLite."""
    storage, port = StorageSettings(folder / "data"), free_port()
    token = await new_owner_token(storage)
    serve = (*COMMAND, "serve", f"--port={port}", *storage_flags(storage))
    async with started(*serve, log=folder / "formrelay.log", ready="Listening on") as pid:
        async with aiohttp.ClientSession() as session:
            await Api(session, port, token).call("POST", "/api/forms", json=households.FORM)
        variables = os.environ | {"FORMRELAY_URL": f"http://127.0.0.1:{port}", "FORMRELAY_TOKEN": token}
        began, before = perf_counter(), (processor_seconds(pid), sum(os.times()[2:4]))
        command = (*COMMAND, "submit", "households", records, "--json")
        summary = json.loads(subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True).stdout)
        seconds = perf_counter() - began
        if summary["new"] != count:
            raise Unmeasurable(f"{summary['new']} of {count} records were new.")
        server, client = processor_seconds(pid) - before[0], sum(os.times()[2:4]) - before[1]
        used = f"{client:.1f} s of processor in the command, {server:.1f} s and {peak_memory(pid) / 2**20:.0f} MiB"
        print(f"{records.name}: {used} in the server")
    return seconds


async def _dlt_seconds(records: Path, folder: Path) -> float:
    """Its pipeline alone, into a new server."""
    async with postgres_server() as (url, _):
        return dlt_merge.seconds(url, records, folder / "dlt")


async def measure(folder: Path, count: int) -> None:
    """The machine's speed drifts, so the contenders take turns, and each has its median."""
    lines, table = folder / "households.jsonl", folder / "households.csv"
    _write_json_lines(lines, count)
    _write_table(table, count)
    contenders = {
        "formrelay, JSON Lines": partial(_import_seconds, count, lines),
        "dlt, JSON Lines": partial(_dlt_seconds, lines),
        "formrelay, CSV": partial(_import_seconds, count, table),
    }
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(_ROUNDS):
        for name, seconds in contenders.items():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                rates[name].append(count / await seconds(Path(scratch)))
    for name, found in rates.items():
        ratio = median(found) / median(rates["dlt, JSON Lines"])
        rounds = "; ".join(f"{each:,.0f}" for each in found)
        print(f"{name}: {median(found):,.0f} a second ({rounds}), {ratio:.2f} times dlt")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    machine.refuse_memory_as_disk(parser)
    clear_environment()
    with tempfile.TemporaryDirectory(prefix="formrelay-benchmark-") as scratch:
        asyncio.run(measure(Path(scratch), parser.parse_args().records))
