"""More to look at in the console: submissions, a photo, a failed delivery and a held queue."""

import base64
import random
from io import BytesIO
from typing import Any

from PIL import Image, ImageDraw

from formrelay.base.clock import MINUTE, Clock, iso
from formrelay.demo.receiver import ReceivedRequest
from formrelay.demo.stage import FORM, Stage
from formrelay.demo.story import DESK

_VISITS = 36
_PLAYGROUNDS = ("Mill Pond", "Orchard Lane", "Harbour Green", "Station Road", "Old Quarry", "Beacon Hill", "Elm Court")
_FAULTS = ("Splinters on the slide's ladder", "Roundabout is stuck", "Hole in the fence", "Rubber tiles are lifting")


async def build(stage: Stage) -> None:
    async def take(arrival: ReceivedRequest) -> tuple[int, str]:
        return 200, "Thanks."

    async def archive(arrival: ReceivedRequest) -> tuple[int, str]:
        return (415, "This archive takes no pictures yet.") if b"swing.png" in arrival.body else await take(arrival)

    async def pager(arrival: ReceivedRequest) -> tuple[int, str]:
        return 500, "The on-call rota is empty."

    stage.answers[DESK] = take
    archived = await stage.add_destination("/archive", archive, format="xml")
    paged = await stage.add_destination("/pager", pager, kind="trigger", when="status.unsafe", retry=[0.05] * 5)
    chance, now = random.Random(1), Clock().now()
    for number in range(_VISITS):
        visit = {"answers": _answers(number, chance), "submitted_at": iso(now - (_VISITS - number) * 7 * MINUTE)}
        await stage.api("POST", f"{FORM}/submissions", visit | {"by": f"tablet-{number % 3 + 1}"})
    await stage.queue_becomes(paged["queue"], "held")
    for queue in (await stage.api("GET", "/queues"))["items"]:
        if queue["id"] != paged["queue"]:
            await stage.queue_becomes(queue["id"], "idle")
    # From here on the receiver takes everything, so that a visitor's resume and replay succeed.
    stage.answers.clear()
    stage.tell("heading", f"Your turn. {_VISITS} more visits came in, and two things need you")
    stage.tell("waiting", f"Queue {paged['queue']} is held, because the pager kept answering 500. Resume it.")
    stage.tell("refused", f"Queue {archived['queue']} has a failed delivery: the archive refused a photo. Replay it.")


def _answers(number: int, chance: random.Random) -> dict[str, Any]:
    unsafe = number % 5 == 0
    ratings = ("poor", "fair") if unsafe else ("fair", "good", "good")
    answers = {
        "playground": _PLAYGROUNDS[number % len(_PLAYGROUNDS)],
        "status": "unsafe" if unsafe else "safe",
        "fault": _FAULTS[number % len(_FAULTS)] if unsafe else None,
        "upkeep": {part: chance.choice(ratings) for part in ("equipment", "surface", "fence")},
        "children": chance.randrange(25),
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
