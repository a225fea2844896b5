"""One run: it starts the servers, applies the load and the faults, lets the queues empty, and completes the record."""

import asyncio
import json
import sys
from collections import deque
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from random import Random
from time import monotonic
from typing import Any, TypeVar

from benchmarks.soak import faults, levels, survey
from benchmarks.soak.client import Client
from benchmarks.soak.load import Author
from benchmarks.soak.receivers.http import HttpReceiver
from benchmarks.soak.receivers.mirror import Mirror
from benchmarks.soak.receivers.tables import Tables
from benchmarks.soak.record import STORE, Copy, Record
from benchmarks.soak.servers import FORMRELAY, Listener, Node, Postgres, Server, output_of

_L = TypeVar("_L", bound=Listener)

_AUTHORS_PER_FORM = 2  # so that changes to one queue race each other
_FORMS_PER_OWNER = 4
_LEADS = (1, 20, 100, 300)  # by form, so that some queues are often empty and others never
_RETRY = [0.2, 0.3, 0.5, *[1] * 12, *[5] * 12]
_TICK_SECONDS = 0.05
_COUNT_SECONDS = 1
_PROGRESS_SECONDS = 30
_STALL_SECONDS = 90
_SAMPLES = 400


@dataclass(frozen=True)
class Options:
    store: str
    deliveries: int
    faults: int
    forms: int
    seed: int
    minutes: float
    plant: str | None

    @property
    def most_connections(self) -> int:
        """How many the load can make one node hold at once. An upload by FTP takes two."""
        return self.forms * (_AUTHORS_PER_FORM + sum(each.at_once for each in survey.ROUTES if each.kind == "http") + 3)


class Run:
    """Whatever it starts is stopped by `stack`."""

    def __init__(self, options: Options, folder: Path, stack: ExitStack) -> None:
        self._options = options
        self._stack = stack
        self._listeners: dict[str, Listener] = {}
        self._store = self._add(Postgres(faults.STORE_SERVER, folder)) if options.store == "postgres" else None
        program = (sys.executable, "-m", "benchmarks.soak.plants", options.plant) if options.plant else FORMRELAY
        names = ["node 1", "node 2"] if self._store else ["node 1"]
        self.record = Record()
        self.plan = faults.plan(options.faults, options.deliveries, names, self._random("faults"))
        self._tables = self._add(Tables(folder))
        self._mirror = self._add(Mirror(folder, options.forms, self.record))
        http = (route for route in survey.ROUTES if route.kind == "http")
        self._http = {route.name: self._add(HttpReceiver(route.name, self.record)) for route in http}
        self.nodes = [self._add(Node(name, folder, program, self._store)) for name in names]
        self._owners: list[Client] = []
        self._tokens: list[str] = []
        self.began_at = self.drained_at = 0.0

    def _add(self, listener: _L) -> _L:
        self._listeners[listener.name] = self._stack.enter_context(closing(listener))
        return listener

    def _random(self, purpose: str) -> Random:
        return Random(f"{self._options.seed} {purpose}")

    def _client(self, owner: int, name: str) -> Client:
        client = Client([node.port for node in self.nodes], self._tokens[owner], self._random(f"nodes of {name}"))
        return self._stack.enter_context(closing(client))

    @property
    def _taken(self) -> int:
        return sum(each.taken for each in self._http.values()) + self._tables.taken + self._mirror.taken

    async def set_up(self) -> None:
        forms = self._options.forms
        async with asyncio.TaskGroup() as tasks:
            for start in (self._tables.create, self._mirror.start, *(each.start for each in self._http.values())):
                tasks.create_task(start())
            if self._store:
                await self._store.create()
            await self.nodes[0].start()  # alone, since it makes the key
            for node in self.nodes[1:]:
                node.public_port = self.nodes[0].port
                tasks.create_task(node.start())
            for owner, _ in enumerate(range(0, forms, _FORMS_PER_OWNER)):
                command = ("owner", "add", f"owner-{owner}@example.org", "--json", *self.nodes[0].storage)
                self._tokens.append(json.loads(await output_of(*FORMRELAY, *command))["token"])
                self._owners.append(self._client(owner, "set-up"))
        for form in range(forms):
            client = self._owners[form // _FORMS_PER_OWNER]
            await client.call("POST", "/forms", survey.form(f"form{form}"))
            for route in survey.ROUTES:
                settings = {"name": route.name, "when": route.when, "retry": _RETRY, **self._address(route, form)}
                await client.call("POST", f"/forms/form{form}/destinations", settings)
        self._tables.note_arrivals(forms)

    def _address(self, route: survey.Route, form: int) -> dict[str, Any]:
        if route.kind == "http":
            return {"url": self._http[route.name].url(form), "parallel": route.at_once}
        return {"url": self._tables.url} if route.kind == "tables" else {"url": self._mirror.url(form), "mirror": True}

    async def soak(self) -> None:
        """Apply the load until the deliveries have arrived and the last fault is over, and let the queues empty."""
        options, stop, self.began_at = self._options, asyncio.Event(), monotonic()
        async with asyncio.TaskGroup() as tasks:
            watchers = [tasks.create_task(watch()) for watch in (self._count, self._sample, self._show_progress)]
            async with asyncio.TaskGroup() as authors:
                for form in range(options.forms):
                    lead = min(_LEADS[form % len(_LEADS)], 1 + options.deliveries // (100 * options.forms))
                    for name in (f"{form}-{number}" for number in range(_AUTHORS_PER_FORM)):
                        client = self._client(form // _FORMS_PER_OWNER, name)
                        author = Author(name, form, client, self._random(name), self.record)
                        authors.create_task(author.run(self._http[survey.ORDERED.name], lead, stop))
                await self._strike()
                stop.set()
            await self._drain()
            self.drained_at = monotonic()
            for watcher in watchers:
                watcher.cancel()

    async def _strike(self) -> None:
        """Faults are due by the count of deliveries and not by the clock, so they are spread alike on any machine."""
        waiting, deadline = deque(self.plan), self.began_at + 60 * self._options.minutes
        async with asyncio.TaskGroup() as tasks:
            while (waiting or self._taken < self._options.deliveries) and monotonic() < deadline:
                while waiting and waiting[0].due <= self._taken:
                    self.record.faults.append(fault := waiting.popleft())
                    tasks.create_task(faults.strike(fault, self._listeners[fault.target]))
                await asyncio.sleep(_TICK_SECONDS)

    async def _drain(self) -> None:
        fewest, since = None, monotonic()
        while True:
            queues = [each for owner in self._owners for each in (await owner.call("GET", "/queues"))["items"]]
            pending = sum(queue["pending"] for queue in queues)
            if fewest is None or pending < fewest:
                fewest, since = pending, monotonic()
            if not pending or monotonic() - since > _STALL_SECONDS:
                break
            await asyncio.sleep(4 * _TICK_SECONDS)
        self.record.undelivered = [
            "Queue {id} to {url} ends {state}, with {pending} pending and {failed} failed.".format(**queue)
            for queue in queues
            if queue["pending"] or queue["failed"]
        ]

    async def _count(self) -> None:
        while True:
            for listener in self._listeners.values():
                if isinstance(listener, Server):
                    listener.check_alive()
            self._mirror.read_journal()
            await asyncio.to_thread(self._tables.count)
            await asyncio.sleep(_COUNT_SECONDS)

    async def _sample(self) -> None:
        """Sample the first node from its last start on, for as long as the load lasts."""
        node, samples = self.nodes[0], self.record.samples
        kills = [fault for fault in self.plan if fault.kind == "kill" and fault.target == node.name]
        while (taken := self._taken) < self._options.deliveries:
            is_due = not samples or taken - samples[-1].deliveries >= self._options.deliveries / _SAMPLES
            if is_due and node.process and node.process.poll() is None and all(kill.ended_at for kill in kills):
                samples.append(await asyncio.to_thread(levels.sample, node.process.pid, taken))
            await asyncio.sleep(4 * _TICK_SECONDS)

    async def _show_progress(self) -> None:
        while True:
            before = self._taken
            await asyncio.sleep(_PROGRESS_SECONDS)
            samples = self.record.samples
            used = f"; {samples[-1].memory / levels.MIB:.0f} MiB, {samples[-1].files} open files" if samples else ""
            print(
                f"{monotonic() - self.began_at:5.0f} s: {self._taken:,} deliveries, "
                f"{(self._taken - before) / _PROGRESS_SECONDS:,.0f} a second; {len(self.record.faults):,} faults{used}",
                file=sys.stderr,
            )

    async def read_copies(self) -> None:
        stored = self.record.copies[STORE] = {}

        async def read_stored(form: int) -> None:
            client, after = self._client(form // _FORMS_PER_OWNER, "reading"), ""
            while after is not None:
                page = await client.call("GET", f"/forms/form{form}/submissions?limit=1000&after={after}")
                for each in page["items"]:
                    stored[form, each["respondent_id"]] = Copy(
                        each["revision"], survey.digest_of_answers(each["answers"])
                    )
                after = page["next"]

        for form in range(self._options.forms):
            await read_stored(form)
        self._mirror.read_journal()
        self._mirror.read_copies()
        self._tables.read_into(self.record, self._options.forms)
