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
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import aiohttp

from benchmarks.relay.errors import Unmeasurable
from benchmarks.relay.installation import Api
from benchmarks.relay.postgres_server import postgres_server
from benchmarks.relay.processes import clear_environment, free_port, peak_memory, processor_seconds, started
from benchmarks.tables import dlt_merge, households
from formrelay.base.settings import StorageSettings
from tests.support.process import COMMAND, new_owner_token, storage_flags


def _write_json_lines(path: Path, count: int) -> None:
    with path.open("w") as file:
        for number in range(count):
            print(json.dumps({"key": f"household-{number}", "answers": households.answers()}), file=file)


def _write_table(path: Path, count: int) -> None:
    answers = {key: answer for key, answer in households.answers().items() if key != "members"}
    cells = [" ".join(answer) if isinstance(answer, list) else answer for answer in answers.values()]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["key", *answers], *([f"household-{number}", *cells] for number in range(count))])


_FILES: dict[str, Callable[[Path, int], None]] = {"households.jsonl": _write_json_lines, "households.csv": _write_table}


async def _import_seconds(folder: Path, name: str, count: int) -> float:
    """From the command's start to its end, into a new server on SQLite."""
    storage, port = StorageSettings(folder / name.replace(".", "-")), free_port()
    token = await new_owner_token(storage)
    _FILES[name](folder / name, count)
    serve = (*COMMAND, "serve", f"--port={port}", *storage_flags(storage))
    async with started(*serve, log=folder / "formrelay.log", ready="Listening on") as pid:
        async with aiohttp.ClientSession() as session:
            await Api(session, port, token).call("POST", "/api/forms", json=households.FORM)
        variables = os.environ | {"FORMRELAY_URL": f"http://127.0.0.1:{port}", "FORMRELAY_TOKEN": token}
        began, before = perf_counter(), (processor_seconds(pid), sum(os.times()[2:4]))
        command = (*COMMAND, "submit", "households", folder / name, "--json")
        summary = json.loads(subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True).stdout)
        seconds = perf_counter() - began
        if summary["new"] != count:
            raise Unmeasurable(f"{summary['new']} of {count} records were new.")
        server, client = processor_seconds(pid) - before[0], sum(os.times()[2:4]) - before[1]
        print(f"{name}: {count / seconds:,.0f} a second ({seconds:.1f} s)")
        print(f"  processor: {client:.1f} s in the command, {server:.1f} s in the server, which took ", end="")
        print(f"{peak_memory(pid) / 2**20:.0f} MiB")
    return seconds


async def measure(folder: Path, count: int) -> None:
    own = {name: await _import_seconds(folder, name, count) for name in _FILES}
    async with postgres_server() as (url, _):
        began = perf_counter()
        pipeline = dlt_merge.seconds(url, folder / "households.jsonl", folder / "dlt")
        whole = perf_counter() - began
    for what, other in (("from its start to its end", whole), ("its pipeline alone", pipeline)):
        ratio = other / own["households.jsonl"]
        print(f"dlt, {what}: {count / other:,.0f} a second ({other:.1f} s). formrelay has {ratio:.2f} times that rate")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    clear_environment()
    with tempfile.TemporaryDirectory(prefix="formrelay-benchmark-") as scratch:
        asyncio.run(measure(Path(scratch), parser.parse_args().records))
