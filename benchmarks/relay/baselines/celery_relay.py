"""Celery on Redis. Run as a program, this is the intake; a worker takes it as its application."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from celery import Celery

app = Celery(broker=os.environ["CELERY_BROKER_URL"])
app.conf.update(
    task_acks_late=True,
    task_reject_on_worker_lost=True,
    task_ignore_result=True,
    worker_enable_remote_control=False,
    worker_disable_rate_limits=True,
    # With few messages in hand, a pool of threads stands idle until the worker next polls.
    worker_prefetch_multiplier=0,
    broker_pool_limit=100,
)

_kept: list[HTTPConnection] = []


@app.task(name="deliver", autoretry_for=(OSError, HTTPException))
def deliver(path: str, body: str) -> None:
    try:
        connection = _kept.pop()
    except IndexError:
        connection = HTTPConnection(urlsplit(os.environ["RECEIVER_URL"]).netloc, timeout=30)
    connection.request("POST", path, body.encode(), {"Content-Type": "application/json"})
    reply = connection.getresponse()
    reply.read()
    _kept.append(connection)
    if reply.status != 200:
        raise HTTPException(reply.status)


def _serve(threads: int) -> None:
    """Runs the intake. Threads let several submissions share one sync in Redis, but must wait for each other."""
    from benchmarks.relay.baselines.intake import serve  # a worker need not load the web framework

    pool = ThreadPoolExecutor(threads) if threads else None

    async def accept(path: str, body: bytes) -> None:
        if pool:
            await asyncio.get_running_loop().run_in_executor(pool, deliver.delay, path, body.decode())
        else:
            deliver.delay(path, body.decode())

    serve(accept)


if __name__ == "__main__":
    _serve(int(os.environ["INTAKE_THREADS"]))
