"""The process that fills templates, one at a time, within fixed limits on its memory and on each one's time."""

import resource
import signal
import sys
from contextlib import suppress
from itertools import groupby
from multiprocessing.connection import Connection

import msgspec

from formrelay.payloads.templates.escaping import written
from formrelay.payloads.templates.sandbox import run
from formrelay.payloads.templates.template import MOST_BYTES, OverBudget, Piece, TemplateFault
from formrelay.payloads.templates.values import read_json
from formrelay.payloads.templates.workers import CPU_SECONDS, MEMORY_BYTES, Job, Reply


def _reply(job: Job) -> Reply:
    try:
        pieces = written(run(job.template, read_json(job.values), job.keys, job.repeats), job.template.format)
        if sum(len(piece.text.encode()) for piece in pieces) > MOST_BYTES:
            raise OverBudget(f"it makes more than the limit of {MOST_BYTES // 2**20} MiB of text.")
    except TemplateFault as fault:
        return Reply([], type(fault).__name__, fault.reason, fault.line)
    except MemoryError:
        raise
    except Exception as error:
        return Reply([], TemplateFault.__name__, f"what it makes cannot be written ({type(error).__name__}).")
    runs = groupby(pieces, lambda piece: piece.is_value)
    return Reply([Piece("".join(piece.text for piece in run), is_value) for is_value, run in runs])


def _main(connection: Connection) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold answers
    with suppress(ValueError):  # the server itself runs under a lower limit
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    with suppress(EOFError, ConnectionError):  # the server has stopped
        while True:
            job = connection.recv_bytes()
            seconds = CPU_SECONDS + len(job) / 2**21  # one more for each MiB of answers, which a job holds twice
            signal.setitimer(signal.ITIMER_PROF, seconds)  # its signal ends the process, even inside a C function
            try:
                reply = msgspec.msgpack.encode(_reply(msgspec.msgpack.decode(job, type=Job)))
            except MemoryError:
                signal.raise_signal(signal.SIGPROF)
            connection.send_bytes(reply)


if __name__ == "__main__":
    _main(Connection(int(sys.argv[1])))
