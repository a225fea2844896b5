"""Measures a Kobo source, and what a long list of choices adds to a payload. On Linux, from the project's root:

    python -m benchmarks.field_data [--records 40000] [--choices 50000]

The server is a process of its own, with SQLite, and `formrelay pull kobo` waits for each full round. Kobo is the tests'
stand-in, on loopback.
"""

import argparse
import asyncio
import json
import re
import statistics
import tempfile
import time
import timeit
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import aiohttp

from formrelay.base.limits import Limits
from formrelay.base.settings import StorageSettings
from formrelay.formats.form_file import read_form_file
from formrelay.formats.kobo import read_kobo_record
from formrelay.forms.answers import Revision
from formrelay.forms.numbering import IssuedNumbers, number_form
from formrelay.payloads.options import PayloadOptions
from formrelay.payloads.sender import build_payload
from tests.support.api import Api
from tests.support.kobo import TOKEN, Kobo, asset, record
from tests.support.process import ServerProcess, formrelay, storage_flags

MORE_QUESTIONS = [{"type": "text", "name": f"q{number}", "label": [f"Question {number}"]} for number in range(28)]
SMALL_LIST = 10
ONE_IN = 100  # one record in this many is edited before the last run


def survey_record(number: int, edit: int = 0) -> dict[str, object]:
    answers = {each["name"]: f"answer {number} to {each['name']}" for each in MORE_QUESTIONS}
    return record(number, f"Person {number}, edit {edit}", edit, **answers)


def peak_mib(pid: int) -> float:
    """The peak resident memory of a process, or zero once it has ended."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) / 1024
    return 0


async def pull(name: str, kobo: Kobo, server: ServerProcess, token: str) -> list[str]:
    variables = {"FORMRELAY_URL": server.url, "FORMRELAY_TOKEN": token, "KOBO_TOKEN": TOKEN}
    started, requests = time.perf_counter(), len(kobo.requests)
    finished = await formrelay("pull", "kobo", kobo.url, "--json", **variables)
    seconds = time.perf_counter() - started
    if finished.status:
        raise SystemExit(f"{name} failed: {finished.err}")
    return row(name, json.loads(finished.out), seconds, len(kobo.requests) - requests, kobo, server)


async def ordinary_round(kobo: Kobo, server: ServerProcess, token: str) -> list[str]:
    """Resuming a source starts one round, which is not full so soon after the last."""
    async with aiohttp.ClientSession() as session:
        api, requests = Api(session, server, token), len(kobo.requests)
        await api.patch("/api/sources/1", {"paused": True})
        started = time.perf_counter()
        await api.patch("/api/sources/1", {"paused": False})
        while (counts := (await api.get("/api/sources/1"))["last_round"])["full"]:
            await asyncio.sleep(0.02)
    return row(
        "ordinary round, no change", counts, time.perf_counter() - started, len(kobo.requests) - requests, kobo, server
    )


def row(
    name: str, counts: dict[str, int], seconds: float, requests: int, kobo: Kobo, server: ServerProcess
) -> list[str]:
    numbers = len(kobo.records), counts["new"], counts["changed"], counts["known"], requests
    return [name, *(f"{number:,}" for number in numbers), f"{seconds:.1f}", f"{peak_mib(server.process.pid):.0f}"]


async def import_rows(count: int, *, again: bool) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        storage = StorageSettings(Path(folder) / "data")
        owner = await formrelay("owner", "add", "owner@example.org", "--json", *storage_flags(storage))
        token = json.loads(owner.out)["token"]
        async with ServerProcess(storage) as server, Kobo([survey_record(n) for n in range(1, count + 1)]) as kobo:
            kobo.asset = asset(more=MORE_QUESTIONS)
            rows = [await pull("first import", kobo, server, token)]
            if again:
                rows.append(await ordinary_round(kobo, server, token))
                rows.append(await pull("full round, no change", kobo, server, token))
                for number in range(1, count + 1, ONE_IN):
                    kobo.records[number - 1] = survey_record(number, edit=1)
                rows.append(await pull(f"full round, 1 in {ONE_IN} edited", kobo, server, token))
            return rows


class NoLinks:
    """A stand-in for the maker of links. None is needed: the record has no files, and the payload no report."""


def payload_row(choices: int) -> list[str]:
    document = asset(more=MORE_QUESTIONS)
    filler = ({"list_name": "needs", "name": f"c{n}", "label": [f"Choice {n}"]} for n in range(choices - 3))
    document["content"]["choices"][:0] = filler  # the chosen ones come last
    data, limits = json.dumps(document).encode(), Limits()
    form = read_form_file(data, filename=None, key=None, language=None, media=(), limits=limits).form
    form, sent = number_form(form, IssuedNumbers()), survey_record(1) | {"_id": "1"}
    revision = Revision(form, 1, 1, "submission_id", "1", 0, None, 1, True, read_kobo_record(sent, form).answers)

    def build() -> bytes:
        return build_payload(revision, "created", PayloadOptions(), NoLinks(), limits)

    def microseconds(work: object) -> str:
        return f"{statistics.median(timeit.repeat(work, number=200, repeat=15)) / 200 * 1e6:.0f}"

    return [
        f"{choices:,}",
        f"{len(build()):,}",
        microseconds(lambda: read_kobo_record(sent, form)),
        microseconds(build),
    ]


def table(headings: list[str], rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    for row in (headings, ["-" * width for width in widths], *rows):
        yield "| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--records", type=int, default=40_000, help="a quarter as many are imported too, to compare")
    parser.add_argument("--choices", type=int, default=50_000)
    options = parser.parse_args()
    rows = asyncio.run(import_rows(options.records // 4, again=False))
    rows += asyncio.run(import_rows(options.records, again=True))
    headings = ["pull, 30 answers a record", "records", "new", "changed", "known", "requests", "seconds"]
    print(*table([*headings, "peak MiB, server"], rows), "", sep="\n")
    headings = ["choices", "compact payload, bytes", "read a record, µs", "build the payload, µs"]
    print(*table(headings, [payload_row(SMALL_LIST), payload_row(options.choices)]), sep="\n")


if __name__ == "__main__":
    main()
