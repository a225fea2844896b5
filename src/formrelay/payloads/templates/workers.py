"""Fills templates in processes of their own, since no sandbox can bound the time and memory of every filter."""

import atexit
import os
import signal
import subprocess
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from multiprocessing import Pipe
from queue import Empty, LifoQueue

import msgspec
from msgspec import Struct

from formrelay.base import exact_json
from formrelay.base.errors import Unavailable
from formrelay.base.limits import MIB
from formrelay.forms.answers import Revision
from formrelay.payloads.links import Links
from formrelay.payloads.templates.names import keys_in, values_of
from formrelay.payloads.templates.template import BadSegment, NotWellFormed, OverBudget, Piece, Template, TemplateFault

CPU_SECONDS = 1
MEMORY_BYTES = 256 * MIB

_FAULTS = {kind.__name__: kind for kind in (TemplateFault, OverBudget, NotWellFormed, BadSegment)}
_OVER_LIMITS = (-signal.SIGPROF, -signal.SIGSEGV, -signal.SIGABRT)  # C code may crash when it gets no memory
_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PYTHONTZPATH", "LD_LIBRARY_PATH")  # the others may hold secrets


class Job(Struct):
    template: Template
    values: bytes  # JSON, which keeps each number's digits
    keys: dict[str, str | None]
    repeats: list[str]


class Reply(Struct):
    pieces: list[Piece]
    fault: str = ""  # the name of its class
    reason: str = ""
    line: int | None = None


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.worker", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # a traceback may quote answers
                pass_fds=[theirs.fileno()],
                env={name: os.environ[name] for name in _VARIABLES if name in os.environ},
                start_new_session=True,  # Ctrl-C is for the server, which lets its attempts finish
            )

    def stop(self) -> int:
        self.connection.close()
        self.process.kill()
        return self.process.wait()


_idle: LifoQueue[_Worker] = LifoQueue()  # there are never more than the threads that call `fill` at one time


@atexit.register
def _stop_idle() -> None:
    with suppress(Empty):
        while True:
            _idle.get_nowait().stop()


def fill(
    template: Template,
    revision: Revision,
    event: str,
    links: Links,
    only: Collection[str] | None,
    stable_keys: Mapping[str, str],
) -> list[Piece]:
    """Fill a template, or raise `TemplateFault`. It blocks, so call it in a thread."""
    form = revision.form
    values = exact_json.encode(values_of(revision, event, only, links))
    repeats = [question.key for question in form.reading_order if question.type == "REPEAT"]
    job = msgspec.msgpack.encode(Job(template, values, keys_in(form, stable_keys), repeats))
    reply = _ask(job) or _ask(job)
    if reply is None:
        raise Unavailable("Templates cannot be filled now: their process did not start, or was stopped.")
    if reply.fault:
        raise _FAULTS[reply.fault](reply.reason, reply.line, template.place)
    return reply.pieces


def _ask(job: bytes) -> Reply | None:
    """A worker's reply. None if it cannot start, or if something other than its limits has ended it."""
    try:
        worker = _idle.get_nowait()
    except Empty:
        try:
            worker = _Worker()
        except OSError:
            return None
    try:
        worker.connection.send_bytes(job)
        reply = worker.connection.recv_bytes()
    except (EOFError, OSError):
        if worker.stop() not in _OVER_LIMITS:
            _stop_idle()
            return None
        limits = f"{CPU_SECONDS} second of work, or {MEMORY_BYTES // MIB} MiB of memory"
        return Reply([], OverBudget.__name__, f"it takes more than the limit of {limits}.")
    _idle.put(worker)
    return msgspec.msgpack.decode(reply, type=Reply)
