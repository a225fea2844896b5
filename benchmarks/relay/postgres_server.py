"""A PostgreSQL of the benchmark's own, with default settings, so that every commit is synced."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.relay.errors import Unmeasurable
from benchmarks.relay.processes import free_port, installed, started


def _program(name: str) -> str | Path:
    debians = Path("/usr/lib/postgresql").glob(f"*/bin/{name}")
    return max(debians, default=None) or installed(name, "Install Debian's package postgresql.")


@asynccontextmanager
async def postgres_server() -> AsyncIterator[tuple[str, int]]:
    """Yields the URL of an empty database, and the server's process id."""
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    port, password = free_port(), secrets.token_hex(16)
    # Not in the scratch folder, which that user cannot enter.
    with tempfile.TemporaryDirectory(prefix="formrelay-benchmark-") as name:
        folder = Path(name)
        (folder / "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        flags = "-D data -U formrelay -A scram-sha-256 --pwfile=password -E UTF8 --no-locale"
        made = subprocess.run(
            [_program("initdb"), *flags.split()], cwd=folder, user=user, capture_output=True, text=True
        )
        if made.returncode:
            raise Unmeasurable(f"initdb failed: {made.stderr}")
        command = (_program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "")
        async with started(
            *command, log=folder / "postgres.log", ready="ready to accept", stop=signal.SIGINT, cwd=folder, user=user
        ) as pid:
            yield f"postgresql://formrelay:{password}@127.0.0.1:{port}/postgres", pid
