"""Makes one PDF in a process of its own, since Typst cannot be interrupted, and aborts when memory runs out."""

import asyncio
import os
import resource
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from formrelay.base.errors import TooLarge
from formrelay.base.limits import MIB, Limits
from formrelay.forms.answers import Revision
from formrelay.reports.pdf import report_pdf

_NO_MEMORY = 3  # the exit status after Python's MemoryError. Typst aborts instead
_LOW_PRIORITY = 10


class _Job(Struct):
    revision: Revision
    folder: str
    font_dirs: list[str]


async def make_pdf(revision: Revision, folder: Path, font_dirs: tuple[Path, ...], limits: Limits) -> bytes:
    """The report as a PDF. `folder` holds its photos, each named by its file id, and takes the temporary files."""
    job = await asyncio.to_thread(msgspec.json.encode, _Job(revision, str(folder), list(map(str, font_dirs))))
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__, str(limits.pdf_memory_bytes), str(limits.pdf_seconds)),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        env=os.environ | {"RAYON_NUM_THREADS": "1", "RUST_BACKTRACE": "0"},
        start_new_session=True,  # Ctrl-C is for the server, which lets its requests finish
    )
    try:
        async with asyncio.timeout(limits.pdf_seconds):
            pdf, complaint = await process.communicate(job)
    except TimeoutError:
        raise _refusal(f"{limits.pdf_seconds:,} seconds", "--max-pdf-seconds") from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if process.returncode == _NO_MEMORY or b"memory allocation of" in complaint:
        raise _refusal(f"{limits.pdf_memory_bytes // MIB:,} MiB of memory", "--max-pdf-memory-bytes")
    if process.returncode:
        # Only the kind of error is logged, since its text may quote answers.
        kind = complaint.decode(errors="replace").partition("\n")[0].partition(":")[0][:80]
        raise RuntimeError(f"The PDF's process ended with status {process.returncode}: {kind}")
    return pdf


def _refusal(limit: str, flag: str) -> TooLarge:
    return TooLarge(
        f"This report is too large for a PDF: making it takes more than the limit of {limit}. "
        f"Open the report as a page instead. The operator can raise the limit with {flag}."
    )


def _main(memory_bytes: int, seconds: int) -> None:
    signal.alarm(seconds + 1)  # ends this process even if the server has died
    os.nice(_LOW_PRIORITY)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold answers
    with suppress(ValueError):  # the server itself runs under a lower limit
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    try:
        job = msgspec.json.decode(sys.stdin.buffer.read(), type=_Job)
        tempfile.tempdir = job.folder
        pdf = report_pdf(job.revision, lambda name: Path(job.folder, name).read_bytes(), list(map(Path, job.font_dirs)))
    except MemoryError:
        sys.exit(_NO_MEMORY)
    except Exception as error:
        sys.exit(type(error).__name__)
    sys.stdout.buffer.write(pdf)


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
