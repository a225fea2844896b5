"""The demo's story. Each line is told when it happens, and at the end what arrived is checked."""

import asyncio
import json
from collections.abc import Callable
from importlib.resources import files
from typing import Any, NamedTuple

from formrelay.demo.receiver import ReceivedRequest, signature_check
from formrelay.demo.stage import FORM, DemoFailed, Stage, patiently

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

    def __init__(self, stage: Stage) -> None:
        self.seen: list[Seen] = []
        self.arrivals: list[ReceivedRequest] = []
        self.faults: dict[int, str] = {}
        self.refuse_next = False
        self.back_up = asyncio.Event()
        self.back_up.set()
        self._stage = stage
        self._unheard: asyncio.Queue[None] = asyncio.Queue()

    async def answer(self, arrival: ReceivedRequest) -> tuple[int, str]:
        refusing, self.refuse_next = self.refuse_next, False
        if not refusing:
            # On a slow machine the retry could otherwise come before the story is ready for it.
            await self.back_up.wait()
        payload = json.loads(arrival.body)
        respondent, fault = payload["Respondent"], payload["Answers"].get("fault", "")
        seen = Seen(respondent["RespondentID"], payload["Event"], respondent["Revision"], 503 if refusing else 200)
        if seen.event == "deleted":
            self.faults.pop(seen.respondent, None)
        elif not refusing:
            self.faults[seen.respondent] = fault
        if refusing:
            outcome = "503 Service Unavailable"
        elif any(earlier.headers["webhook-id"] == arrival.headers["webhook-id"] for earlier in self.arrivals):
            outcome = "200 on the retry"
        else:
            outcome = {"modified": f'200, now "{fault}"', "deleted": "200, taken off its list"}.get(seen.event, "200")
        self._stage.tell("refused" if refusing else "taken", f"desk      ← #{seen.respondent} {seen.event}: {outcome}")
        self.seen.append(seen)
        self.arrivals.append(arrival)
        self._unheard.put_nowait(None)
        return seen.status, "Down for maintenance." if refusing else "Thanks."

    async def hears(self, count: int = 1) -> None:
        async with patiently("a delivery"):
            for _ in range(count):
                await self._unheard.get()


async def tell(stage: Stage) -> list[dict[str, Any]]:
    """Returns what arrived. Raises `DemoFailed` unless that is exactly what should have."""
    desk = RepairDesk(stage)
    await stage.api("POST", "/forms", json.loads(files(__package__).joinpath("form.json").read_bytes()))
    destination = await stage.add_destination(
        DESK, desk.answer, when=_CONDITION, data="simple", retry=[_RETRY_SECONDS] * 3
    )
    stage.tell("heading", "Inspectors check playgrounds. The repair desk must hear of every unsafe one.")
    stage.tell("plain", f"formrelay is running at {stage.url}, and the desk's receiver at {destination['url']}.")
    stage.tell("plain", f"The desk's condition is `{_CONDITION}`. All that follows is real HTTP.")

    stage.tell("heading", "1. Responses go out at once, to those who asked for them")
    first = await _submit(stage, 1, "Mill Pond", "Worn swing chain")
    await desk.hears()
    safe = await _submit(stage, 2, "Orchard Lane")
    if not (await stage.api("GET", f"/deliveries?submission={safe['id']}"))["items"]:
        stage.tell("waiting", "formrelay   #2 is stored but not sent: it does not match the condition")
    third = await _submit(stage, 3, "Harbour Green", "Glass in the sandpit")
    await desk.hears()

    stage.tell("heading", "2. The desk goes down. Nothing is lost, and nothing jumps the queue")
    await _outage(stage, desk, destination["queue"])

    stage.tell("heading", "3. Edits follow, so the desk's list stays true")
    await _edit(stage, first, {"fault": _CORRECTED_FAULT}, "A second look")
    await desk.hears()
    await _edit(stage, third, {"status": "safe", "fault": None}, "Swept up, so it is safe again")
    await desk.hears()

    await stage.queue_becomes(destination["queue"], "idle")
    check(desk, signature_check(destination["secret"]))
    stage.tell("heading", "Checked at the receiver")
    stage.tell("taken", f"✓ {len(desk.seen)} requests came, in order, each with a valid signature")
    stage.tell("taken", "✓ the retry had the same id and the same bytes as the attempt that failed")
    stage.tell("taken", f"✓ the desk's list is right: {', '.join(f'#{number}' for number in desk.faults)} are unsafe")
    return [seen._asdict() for seen in desk.seen]


async def _outage(stage: Stage, desk: RepairDesk, queue_id: int) -> None:
    desk.refuse_next = True
    desk.back_up.clear()
    await _submit(stage, 4, "Station Road", EXPECTED_FAULTS[4])
    await desk.hears()
    await _submit(stage, 5, "Old Quarry", EXPECTED_FAULTS[5])
    await _submit(stage, 6, "Beacon Hill", EXPECTED_FAULTS[6])
    pending = (await stage.api("GET", f"/queues/{queue_id}"))["pending"]
    stage.tell(
        "waiting",
        f"formrelay   {pending} deliveries wait on disk, #4 first. Retry in {_RETRY_SECONDS} s (by default, a minute)",
    )
    desk.back_up.set()
    await desk.hears(3)


async def _submit(stage: Stage, number: int, playground: str, fault: str | None = None) -> Any:
    stage.tell("sent", f"inspector → #{number} {playground}: " + (f'unsafe, "{fault}"' if fault else "safe"))
    answers = {"playground": playground, "status": "unsafe" if fault else "safe", "fault": fault}
    return await stage.api("POST", f"{FORM}/submissions", {"answers": answers, "by": "tablet-1"})


async def _edit(stage: Stage, submission: Any, answers: dict[str, Any], comment: str) -> None:
    stage.tell("sent", f'inspector → #{submission["respondent_id"]} edited: "{comment}"')
    edit = {"answers": answers, "by": "tablet-1", "comment": comment}
    await stage.api("PATCH", f"/submissions/{submission['id']}", edit)


def check(desk: RepairDesk, is_signed: Callable[[ReceivedRequest], bool]) -> None:
    if desk.seen != EXPECTED:
        raise DemoFailed(f"The demo failed: the receiver got {desk.seen}, but should have got {EXPECTED}.")
    if not all(map(is_signed, desk.arrivals)):
        raise DemoFailed("The demo failed: a signature did not verify.")
    refused, retried = desk.arrivals[2:4]
    if (refused.headers["webhook-id"], refused.body) != (retried.headers["webhook-id"], retried.body):
        raise DemoFailed("The demo failed: the retry was not the same request as the attempt before it.")
    if desk.faults != EXPECTED_FAULTS:
        raise DemoFailed(f"The demo failed: the receiver's list is {desk.faults}, but should be {EXPECTED_FAULTS}.")
