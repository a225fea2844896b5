"""Records where a server spends its time."""

import signal
import sys
from collections import Counter
from collections.abc import Awaitable
from pathlib import Path

from benchmarks.relay.processes import installed, started

_SHOWN = 25
_WAITING_FOR_WORK = "_worker (concurrent/futures/"  # py-spy often takes an idle thread of a pool for a running one


async def record_profile(pid: int, file: Path, folder: Path, during: Awaitable[object]) -> None:
    """Writes folded stacks, which flame graph viewers read, and prints the functions that were most often running."""
    command = (
        installed("py-spy", "Install benchmarks/requirements.txt."),
        *("record", "--pid", pid, "--output", file, "--format", "raw", "--rate", 100, "--function"),
    )
    async with started(*command, log=folder / "py-spy.log", ready="Sampling process", stop=signal.SIGINT):
        await during
    samples: Counter[str] = Counter()
    for line in file.read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        if not (function := stack.rpartition(";")[2]).startswith(_WAITING_FOR_WORK):
            samples[function] += int(count)
    print(f"  The profile is in {file}. Most often running:", file=sys.stderr)
    for function, seen in samples.most_common(_SHOWN):
        print(f"  {seen / samples.total():6.1%}  {function}", file=sys.stderr)
