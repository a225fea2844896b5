"""The demo's sample data for the console: submissions, a photo, a failed delivery and a held queue."""

import base64
import random
from io import BytesIO
from typing import Any

from PIL import Image, ImageDraw

from formrelay.base.clock import MINUTE, Clock, iso
from formrelay.demo.environment import FORM, Environment
from formrelay.demo.receiver import ReceivedRequest
from formrelay.demo.scenario import DESK

_VISITS = 36
_PLAYGROUNDS = ("Mill Pond", "Orchard Lane", "Harbour Green", "Station Road", "Old Quarry", "Beacon Hill", "Elm Court")
_FAULTS = ("Splinters on the slide's ladder", "Roundabout is stuck", "Hole in the fence", "Rubber tiles are lifting")


async def add(environment: Environment) -> None:
    async def take(request: ReceivedRequest) -> tuple[int, str]:
        return 200, "Thanks."

    async def archive(request: ReceivedRequest) -> tuple[int, str]:
        return (415, "This archive takes no pictures yet.") if b"swing.png" in request.body else await take(request)

    async def pager(request: ReceivedRequest) -> tuple[int, str]:
        return 500, "Nobody is on duty."

    environment.answers[DESK] = take
    archived = await environment.add_destination("/archive", archive, format="xml")
    paged = await environment.add_destination("/pager", pager, kind="trigger", when="status.unsafe", retry=[0.05] * 5)
    rng, now = random.Random(1), Clock().now()
    for number in range(_VISITS):
        visit = {"answers": _answers(number, rng), "submitted_at": iso(now - (_VISITS - number) * 7 * MINUTE)}
        await environment.api("POST", f"{FORM}/submissions", visit | {"by": f"tablet-{number % 3 + 1}"})
    await environment.wait_for_queue(paged["queue"], "held")
    for queue in (await environment.api("GET", "/queues"))["items"]:
        if queue["id"] != paged["queue"]:
            await environment.wait_for_queue(queue["id"], "idle")
    # From here on the receiver takes everything, so that a visitor's resume and replay succeed.
    environment.answers.clear()
    environment.report("heading", f"Your turn. {_VISITS} more visits came in, and two things need you")
    environment.report("waiting", f"Queue {paged['queue']} is held, because the pager kept answering 500. Resume it.")
    environment.report(
        "refused", f"Queue {archived['queue']} has a failed delivery: the archive refused a photo. Replay it."
    )


def _answers(number: int, rng: random.Random) -> dict[str, Any]:
    unsafe = number % 5 == 0
    ratings = ("poor", "fair") if unsafe else ("fair", "good", "good")
    answers = {
        "playground": _PLAYGROUNDS[number % len(_PLAYGROUNDS)],
        "status": "unsafe" if unsafe else "safe",
        "fault": _FAULTS[number % len(_FAULTS)] if unsafe else None,
        "upkeep": {part: rng.choice(ratings) for part in ("equipment", "surface", "fence")},
        "children": rng.randrange(25),
    }
    if number < _VISITS - 1:
        return answers
    photo = {"name": "swing.png", "type": "image/png", "base64": base64.b64encode(_broken_swing()).decode()}
    return answers | {"fault": "A swing hangs by one chain", "photo": photo}


def _broken_swing() -> bytes:
    picture = Image.new("RGB", (1280, 960), "#bfe3f7")
    draw = ImageDraw.Draw(picture)
    draw.ellipse((1040, 70, 1200, 230), "#ffd75e")
    draw.rectangle((0, 720, 1280, 960), "#79b861")
    for top in (300, 980):
        draw.line([(top - 110, 830), (top, 250), (top + 110, 830)], "#c8452f", 24, joint="curve")
    draw.line((280, 250, 1000, 250), "#a53523", 28)
    for x, end in ((460, 640), (580, 640), (720, 640), (840, 420)):
        draw.line((x, 262, x, end), "#555555", 6)
    draw.line((445, 640, 595, 640), "#24415f", 22)
    draw.line((716, 632, 760, 775), "#24415f", 22)
    file = BytesIO()
    picture.reduce(2).save(file, "PNG")
    return file.getvalue()
