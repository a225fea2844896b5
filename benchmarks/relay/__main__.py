"""`python -m benchmarks.relay`: runs the measures and prints their table, as Markdown."""

import argparse
import asyncio
import resource
import signal
import sys
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from time import perf_counter

import aiohttp
import uvloop

from benchmarks.relay import machine
from benchmarks.relay.bench import QUICK, Bench, Row, Sizes
from benchmarks.relay.errors import Unmeasurable
from benchmarks.relay.measures import backlog, growth, neighbours, parallel, postgres, speed
from benchmarks.relay.processes import clear_environment
from benchmarks.relay.receivers import receiving

MEASURES: dict[str, Callable[[Bench], Awaitable[list[Row]]]] = {
    "rate": speed.rate,
    "latency": speed.latency,
    "backlog": backlog.backlog,
    "idle": backlog.idle,
    "answers": growth.answers,
    "backfill": growth.backfill,
    "parallel": parallel.parallel,
    "postgres": postgres.postgres,
    "far-postgres": postgres.far_postgres,
    "neighbours": neighbours.neighbours,
    "neighbours-postgres": neighbours.neighbours_on_postgres,
}
_LONGEST_MEASURE_SECONDS = 300
_NOT_MEASURED = "not measured"


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.relay",
        description="Measures formrelay on loopback. Its data, about 2 GB, goes in TMPDIR, which must be on a disk.",
        epilog="The status is 1 if something could not be measured. A missed target shows in the table alone.",
    )
    parser.add_argument("--only", nargs="+", choices=MEASURES, metavar="NAME", help=f"of: {', '.join(MEASURES)}")
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    parser.add_argument(
        "--profile",
        nargs="?",
        type=Path,
        const=Path(tempfile.gettempdir(), "formrelay-profile.txt"),
        metavar="FILE",
        help="record the server with py-spy, in a further round of the measure 'rate'",
    )
    arguments = parser.parse_args()
    if arguments.profile and "rate" not in (arguments.only or MEASURES):
        parser.error("--profile records the measure 'rate'. Add that to --only.")
    machine.refuse_memory_as_disk(parser)
    return arguments


async def _measure(name: str, sizes: Sizes, profile: Path | None) -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="formrelay-benchmark-") as scratch:
        try:
            async with asyncio.timeout(_LONGEST_MEASURE_SECONDS), receiving() as receiver:
                return await MEASURES[name](Bench(sizes, Path(scratch), receiver, profile))
        except (Unmeasurable, OSError, aiohttp.ClientError) as error:
            print(f"  {str(error) or 'It took too long.'}", file=sys.stderr)
            return [Row(name, _NOT_MEASURED, met=False)]


def _table(rows: list[Row]) -> str:
    verdicts = {True: "yes", False: "NO", None: ""}
    lines = [("measure", "result", "target", "met")]
    lines += [(row.measure, row.result, row.target, verdicts[row.met]) for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    cells = [[cell.ljust(width) for cell, width in zip(line, widths, strict=True)] for line in lines]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


async def _run(arguments: argparse.Namespace) -> int:
    task, began = asyncio.current_task(), perf_counter()
    assert task
    for ending in (signal.SIGTERM, signal.SIGHUP):  # unwinding stops the servers, as it does for Ctrl-C
        asyncio.get_running_loop().add_signal_handler(ending, task.cancel)
    with tempfile.TemporaryDirectory() as folder:
        described = machine.describe(Path(folder))
    sizes = QUICK if arguments.quick else Sizes()
    rows: list[Row] = []
    for name in arguments.only or MEASURES:
        print(f"Measuring {name}, from second {perf_counter() - began:.0f}…", file=sys.stderr)
        for row in await _measure(name, sizes, arguments.profile):
            print(f"  {row.measure}: {row.result}", file=sys.stderr)
            rows.append(row)
    print(f"{_table(rows)}\n\nMachine: {described}\nThe run took {perf_counter() - began:.0f} s.")
    if arguments.quick:
        print("These are the small sizes of --quick. The targets are meant for the full ones.")
    return any(row.result == _NOT_MEASURED for row in rows)


def main() -> None:
    arguments = _arguments()
    clear_environment()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # a thousand connections hang at once
    try:
        sys.exit(int(uvloop.run(_run(arguments))))
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit("Stopped.")


if __name__ == "__main__":
    main()
