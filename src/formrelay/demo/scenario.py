"""The demo's scenario. Each step is reported when it happens, and at the end the received requests are checked."""

import asyncio
import json
from collections.abc import Callable
from importlib.resources import files
from typing import Any, NamedTuple

from formrelay.demo.environment import FORM, DemoFailed, Environment, time_limit
from formrelay.demo.receiver import ReceivedRequest, signature_check

DESK = "/repair-desk"
_RETRY_SECONDS = 1.5
_CONDITION = "status.unsafe"
_CORRECTED_FAULT = "Both swing chains are worn"


class Seen(NamedTuple):
    """A request, as the repair desk understood and answered it."""

    respondent: int
    event: str
    revision: int
    status: int


EXPECTED = [
    Seen(1, "created", 1, 200),
    Seen(3, "created", 1, 200),
    Seen(4, "created", 1, 503),
    Seen(4, "created", 1, 200),
    Seen(5, "created", 1, 200),
    Seen(6, "created", 1, 200),
    Seen(1, "modified", 2, 200),
    Seen(3, "deleted", 2, 200),
]
EXPECTED_FAULTS = {1: _CORRECTED_FAULT, 4: "Loose climbing net", 5: "Gate does not shut", 6: "Cracked seesaw"}


class RepairDesk:
    """A receiver that keeps its own list of open faults, as a real one would."""

    def __init__(self, environment: Environment) -> None:
        self.seen: list[Seen] = []
        self.requests: list[ReceivedRequest] = []
        self.faults: dict[int, str] = {}
        self.refuse_next = False
        self.available = asyncio.Event()
        self.available.set()
        self._environment = environment
        self._received: asyncio.Queue[None] = asyncio.Queue()

    async def answer(self, request: ReceivedRequest) -> tuple[int, str]:
        refusing, self.refuse_next = self.refuse_next, False
        if not refusing:
            # On a slow machine the retry could otherwise come before the scenario is ready for it.
            await self.available.wait()
        payload = json.loads(request.body)
        respondent, fault = payload["Respondent"], payload["Answers"].get("fault", "")
        seen = Seen(respondent["RespondentID"], payload["Event"], respondent["Revision"], 503 if refusing else 200)
        if seen.event == "deleted":
            self.faults.pop(seen.respondent, None)
        elif not refusing:
            self.faults[seen.respondent] = fault
        if refusing:
            outcome = "503 Service Unavailable"
        elif any(earlier.headers["webhook-id"] == request.headers["webhook-id"] for earlier in self.requests):
            outcome = "200 on the retry"
        else:
            outcome = {"modified": f'200, now "{fault}"', "deleted": "200, removed from its list"}.get(
                seen.event, "200"
            )
        self._environment.report(
            "refused" if refusing else "taken", f"desk      ← #{seen.respondent} {seen.event}: {outcome}"
        )
        self.seen.append(seen)
        self.requests.append(request)
        self._received.put_nowait(None)
        return seen.status, "Down for maintenance." if refusing else "Thanks."

    async def wait_for_requests(self, count: int = 1) -> None:
        async with time_limit("a delivery"):
            for _ in range(count):
                await self._received.get()


async def run(environment: Environment) -> list[dict[str, Any]]:
    """Runs the scenario and returns the received requests. Raises `DemoFailed` unless they are the expected ones."""
    desk = RepairDesk(environment)
    await environment.api("POST", "/forms", json.loads(files(__package__).joinpath("form.json").read_bytes()))
    destination = await environment.add_destination(
        DESK, desk.answer, when=_CONDITION, data="simple", retry=[_RETRY_SECONDS] * 3
    )
    environment.report("heading", "Inspectors check playgrounds. The repair desk must be told of every unsafe one.")
    environment.report(
        "plain", f"formrelay is running at {environment.url}, and the desk's receiver at {destination['url']}."
    )
    environment.report("plain", f"The desk's condition is `{_CONDITION}`. All that follows is real HTTP.")

    environment.report("heading", "1. Responses go out at once, to those who asked for them")
    first = await _submit(environment, 1, "Mill Pond", "Worn swing chain")
    await desk.wait_for_requests()
    safe = await _submit(environment, 2, "Orchard Lane")
    if not (await environment.api("GET", f"/deliveries?submission={safe['id']}"))["items"]:
        environment.report("waiting", "formrelay   #2 is stored but not sent: it does not match the condition")
    third = await _submit(environment, 3, "Harbour Green", "Glass in the sandpit")
    await desk.wait_for_requests()

    environment.report("heading", "2. The desk goes down. Nothing is lost, and the order is kept")
    await _outage(environment, desk, destination["queue"])

    environment.report("heading", "3. Edits follow, so the desk's list stays true")
    await _edit(environment, first, {"fault": _CORRECTED_FAULT}, "A second look")
    await desk.wait_for_requests()
    await _edit(environment, third, {"status": "safe", "fault": None}, "Cleaned, so it is safe again")
    await desk.wait_for_requests()

    await environment.wait_for_queue(destination["queue"], "idle")
    check(desk, signature_check(destination["secret"]))
    environment.report("heading", "Checked at the receiver")
    environment.report("taken", f"✓ {len(desk.seen)} requests came, in order, each with a valid signature")
    environment.report("taken", "✓ the retry had the same id and the same bytes as the attempt that failed")
    environment.report(
        "taken", f"✓ the desk's list is right: {', '.join(f'#{number}' for number in desk.faults)} are unsafe"
    )
    return [seen._asdict() for seen in desk.seen]


async def _outage(environment: Environment, desk: RepairDesk, queue_id: int) -> None:
    desk.refuse_next = True
    desk.available.clear()
    await _submit(environment, 4, "Station Road", EXPECTED_FAULTS[4])
    await desk.wait_for_requests()
    await _submit(environment, 5, "Old Quarry", EXPECTED_FAULTS[5])
    await _submit(environment, 6, "Beacon Hill", EXPECTED_FAULTS[6])
    pending = (await environment.api("GET", f"/queues/{queue_id}"))["pending"]
    environment.report(
        "waiting",
        f"formrelay   {pending} deliveries wait on disk, #4 first. Retry in {_RETRY_SECONDS} s (by default, a minute)",
    )
    desk.available.set()
    await desk.wait_for_requests(3)


async def _submit(environment: Environment, number: int, playground: str, fault: str | None = None) -> Any:
    environment.report("sent", f"inspector → #{number} {playground}: " + (f'unsafe, "{fault}"' if fault else "safe"))
    answers = {"playground": playground, "status": "unsafe" if fault else "safe", "fault": fault}
    return await environment.api("POST", f"{FORM}/submissions", {"answers": answers, "by": "tablet-1"})


async def _edit(environment: Environment, submission: Any, answers: dict[str, Any], comment: str) -> None:
    environment.report("sent", f'inspector → #{submission["respondent_id"]} edited: "{comment}"')
    edit = {"answers": answers, "by": "tablet-1", "comment": comment}
    await environment.api("PATCH", f"/submissions/{submission['id']}", edit)


def check(desk: RepairDesk, is_signed: Callable[[ReceivedRequest], bool]) -> None:
    if desk.seen != EXPECTED:
        raise DemoFailed(f"The demo failed: the receiver got {desk.seen}, but should have got {EXPECTED}.")
    if not all(map(is_signed, desk.requests)):
        raise DemoFailed("The demo failed: a signature did not verify.")
    refused, retried = desk.requests[2:4]
    if (refused.headers["webhook-id"], refused.body) != (retried.headers["webhook-id"], retried.body):
        raise DemoFailed("The demo failed: the retry was not the same request as the attempt before it.")
    if desk.faults != EXPECTED_FAULTS:
        raise DemoFailed(f"The demo failed: the receiver's list is {desk.faults}, but should be {EXPECTED_FAULTS}.")
