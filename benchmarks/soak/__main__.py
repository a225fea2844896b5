"""`python -m benchmarks.soak`. It exits with 1 if a check fails, and then keeps its logs and data."""

import argparse
import asyncio
import os
import pickle
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import uvloop

from benchmarks.soak import checks, levels, report
from benchmarks.soak.errors import CannotContinue
from benchmarks.soak.plants import PLANTS
from benchmarks.soak.run import Options, Run


def _options() -> Options:
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description="See docs/soak.md.")
    add = parser.add_argument
    add("--store", choices=("sqlite", "postgres"), default="sqlite", help="one node on SQLite, or two on PostgreSQL")
    add("--deliveries", type=int, default=1_000_000, help="how many the receivers must take")
    add("--faults", type=int, default=1000)
    add("--forms", type=int, default=16, choices=range(1, 65), metavar="1..64", help="each has six destinations")
    add("--seed", type=int, default=1, help="decides the faults and the changes")
    add("--minutes", type=float, default=60, help="after these the load ends, and the run fails as incomplete")
    add("--plant", choices=PLANTS, help="run formrelay with this bug, which a check must catch")
    return Options(**vars(parser.parse_args()))


async def _run(options: Options, folder: Path) -> Run:
    task = asyncio.current_task()
    assert task
    for ending in (signal.SIGTERM, signal.SIGHUP):  # unwinding stops the servers, as it does for Ctrl-C
        asyncio.get_running_loop().add_signal_handler(ending, task.cancel)
    with ExitStack() as stack:
        run = Run(options, folder, stack)
        planned = ", ".join(f"{kind} {count}" for kind, count in report.mix(run.plan)) or "none"
        print(f"Seed {options.seed}, on {options.store}, in {folder}. Faults: {planned}.", file=sys.stderr)
        await run.set_up()
        await run.soak()
        await run.read_copies()
    return run


def _passes(run: Run, options: Options, folder: Path) -> bool:
    record = run.record
    findings, found = checks.judge(record), levels.levels(record.samples, options.most_connections)
    for rise in levels.rises(found):
        findings.problems[checks.LEVEL].append(rise)
    if not found and options.deliveries >= 4 * levels.FEWEST_DELIVERIES:
        findings.problems[checks.LEVEL].append("There are too few readings for a run of this length.")
    print(*report.figures(record, findings, found, run.drained_at - run.began_at), "", sep="\n")
    print(*report.verdicts(findings, levels_judged=bool(found)), *report.problems(findings), sep="\n")
    is_complete = findings.deliveries.total() >= options.deliveries and len(record.faults) == options.faults
    if not is_complete:
        print(f"\nIncomplete: {options.minutes:g} minutes were not enough for all the deliveries and faults.")
    if findings.problems:
        (folder / "problems.txt").write_text("\n".join(report.problems(findings, None)))
        (folder / "record.pickle").write_bytes(pickle.dumps(vars(record) | {"arrivals": dict(record.arrivals)}))
    return is_complete and not findings.problems


def main() -> None:
    options = _options()
    for name in [name for name in os.environ if name.startswith(("FORMRELAY_", "PG"))]:
        del os.environ[name]  # it could change a default, or point at a server that is not the soak's
    folder = Path(tempfile.mkdtemp(prefix="formrelay-soak-"))
    folder.chmod(0o711)  # PostgreSQL may run as another user
    passed = False
    try:
        passed = _passes(uvloop.run(_run(options, folder)), options, folder)
    except* CannotContinue as errors:
        print(f"The soak cannot continue. {_first(errors)}")
    except* (KeyboardInterrupt, asyncio.CancelledError):
        print("Stopped.")
    if not passed:
        sys.exit(f"The logs and data of seed {options.seed} are kept in {folder}.")
    shutil.rmtree(folder)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


if __name__ == "__main__":
    main()
