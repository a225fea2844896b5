"""The programs that are measured: starting them, stopping them, and counting their processor time."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
import sysconfig
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.relay.errors import Unmeasurable

_START_SECONDS = 60
_STOP_SECONDS = 15


def clear_environment() -> None:
    """Removes environment variables that would change a default, or point at a server that is not the benchmark's."""
    for name in [name for name in os.environ if name.startswith(("FORMRELAY_", "CELERY_", "PG"))]:
        del os.environ[name]


def installed(name: str, advice: str) -> str:
    if path := shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name):
        return path
    raise Unmeasurable(f"{name} is not installed. {advice}")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def processor_seconds(pid: int) -> float:
    """The processor time of a process and its descendants, running or ended."""
    process, seconds = psutil.Process(pid), 0.0
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            times = each.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
    return seconds


def peak_memory(pid: int) -> int:
    """The most bytes that a process has had resident."""
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0])


@asynccontextmanager
async def started(
    *command: object,
    log: Path,
    ready: str,
    stop: int = signal.SIGTERM,
    variables: dict[str, str] | None = None,
    **options: Any,
) -> AsyncIterator[int]:
    """Starts a process, and yields its id once it has logged `ready`. It and its children end with the block."""
    options |= {"env": os.environ | (variables or {}), "start_new_session": True}
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
        )
    try:
        deadline = asyncio.get_running_loop().time() + _START_SECONDS
        while ready not in (logged := log.read_text(errors="replace")):
            if process.poll() is not None or asyncio.get_running_loop().time() > deadline:
                raise Unmeasurable(f"{log.stem} did not start:\n{logged[-2000:]}")
            await asyncio.sleep(0.01)
        yield process.pid
    finally:
        try:
            with suppress(subprocess.TimeoutExpired):
                process.send_signal(stop)
                await asyncio.to_thread(process.wait, _STOP_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
