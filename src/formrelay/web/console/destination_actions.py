"""One destination, and what can be done with it: test, backfill, replay, a new secret, revoked links, removal."""

from typing import Any

from litestar import get, post

from formrelay.app.destinations.configuration import ShownDestination
from formrelay.app.destinations.sending import CountNotAgreed, NotChecked
from formrelay.base.clock import parse_moment
from formrelay.base.errors import BadContent, NotFound
from formrelay.base.plurals import counted
from formrelay.delivery.backfill import Options
from formrelay.destinations.events import EVENTS
from formrelay.store.engine.pages import Paging
from formrelay.store.queries.deliveries import DeliveryFilter
from formrelay.store.queries.forms import StoredForm
from formrelay.web.api.listing import Id
from formrelay.web.console import destination_words
from formrelay.web.console.pages import Html, ask_first, redirect, refused, render
from formrelay.web.console.posted import fields_of
from formrelay.web.request import RelayRequest

_LATEST = Paging(5, newest_first=True)
_TO_TEST_WITH = Paging(20, newest_first=True)


async def _values(request: RelayRequest, destination_id: int) -> dict[str, Any]:
    relay, caller = request.relay, request.caller
    destination = await relay.destinations.get(caller, destination_id)
    form_name = str(destination.form_id)
    return {
        "destination": destination,
        "counts": (await relay.destinations.counts(caller, [destination_id]))[destination_id],
        "facts": destination_words.facts(destination),
        "form": (await relay.forms.get(caller, form_name)).stored,
        "queue": await relay.queues.get(caller, destination.queue_id),
        "latest": await relay.overview.deliveries(caller, DeliveryFilter(destination_id=destination_id), _LATEST),
        "submissions": (await relay.submissions.page(caller, form_name, _TO_TEST_WITH)).items,
    }


def secret_page(request: RelayRequest, form: StoredForm, made: ShownDestination, secret: str, *, new: bool) -> Html:
    return render(request, "destination_secret.html", form=form, destination=made, secret=secret, new=new)


@get("/destinations/{id:int}")
async def destination(request: RelayRequest, id: Id) -> Html:
    return render(request, "destination.html", test=None, **await _values(request, id))


@post("/destinations/{id:int}/test")
async def send_test(request: RelayRequest, id: Id) -> Html:
    try:
        attempt, passed = await request.relay.sending.test(
            request.caller, id, fields_of(request).text("submission") or None
        )
    except (BadContent, NotFound) as error:
        return refused(request, error, "destination.html", test=None, **await _values(request, id))
    # Read after the test, which may have recorded a setting.
    return render(request, "destination.html", test=attempt, passed=passed, **await _values(request, id))


@post("/destinations/{id:int}/backfill")
async def backfill(request: RelayRequest, id: Id) -> Html:
    fields, back = fields_of(request), f"/destinations/{id}"
    own = (await request.relay.destinations.get(request.caller, id)).type
    since = parse_moment(fields.text("since"), "Submitted since") if fields.text("since") else None
    options = Options(since, dry_run=not fields.text("confirmed"), again=bool(fields.text("all")))
    count = fields.text("count")
    try:
        queued = await request.relay.sending.backfill(
            request.caller, id, options, int(count[:15]) if count.isdecimal() else None
        )
    except CountNotAgreed:
        return redirect(request, back, "Nothing was sent, because there is now more than you agreed to. Count again.")
    except NotChecked as error:
        return refused(request, error, "destination.html", test=None, **await _values(request, id))
    if not queued:
        return redirect(request, back, "A backfill has nothing to send.")
    deliveries = counted(queued.total(), "delivery", "deliveries")
    by_event = ", ".join(f"{queued[event]:,} {event}" for event in EVENTS if queued[event])
    consequence = (
        f"{by_event}. They join the end of the queue, oldest submission first. New submissions wait behind them."
    )
    agreed = [] if own.sends_history else [("count", str(queued.total()))]
    asking = ask_first(
        request, f"Send {deliveries}?", consequence, button="Start the backfill", back=back, danger=False, agreed=agreed
    )
    return asking or redirect(request, back, f"Queued {deliveries}.")


@post("/destinations/{id:int}/replay")
async def replay(request: RelayRequest, id: Id) -> Html:
    queued = await request.relay.deliveries.replay_destination(request.caller, id)
    message = f"Queued {counted(queued, 'delivery', 'deliveries')} again." if queued else "There was nothing to replay."
    return redirect(request, f"/destinations/{id}", message)


async def _ask(request: RelayRequest, destination_id: int, question: str, consequence: str, button: str) -> Html | None:
    url = (await request.relay.destinations.get(request.caller, destination_id)).settings.url
    return ask_first(
        request, question, consequence.format(url=url), button=button, back=f"/destinations/{destination_id}"
    )


@post("/destinations/{id:int}/rotate-secret")
async def rotate_secret(request: RelayRequest, id: Id) -> Html:
    consequence = "The old secret signs beside the new one for 24 hours. By then, {url} must have the new one."
    if asking := await _ask(request, id, "Make a new signing secret?", consequence, "Make a new secret"):
        return asking
    values = await _values(request, id)
    secret = await request.relay.destinations.rotate_secret(request.caller, id)
    return secret_page(request, values["form"], values["destination"], secret, new=False)


@post("/destinations/{id:int}/revoke-links")
async def revoke_links(request: RelayRequest, id: Id) -> Html:
    consequence = (
        "Every link to a file or report that {url} has been sent stops working. Later deliveries get new links."
    )
    if asking := await _ask(request, id, "Revoke the links?", consequence, "Revoke the links"):
        return asking
    await request.relay.destinations.revoke_links(request.caller, id)
    return redirect(request, f"/destinations/{id}", "The links are revoked.")


@post("/destinations/{id:int}/remove")
async def remove(request: RelayRequest, id: Id) -> Html:
    consequence = (
        "{url} gets nothing more of this form. Pending and failed deliveries are discarded, and its links end."
    )
    if asking := await _ask(request, id, "Remove this destination?", consequence, "Remove the destination"):
        return asking
    form_id = (await request.relay.destinations.get(request.caller, id)).form_id
    await request.relay.destinations.remove(request.caller, id)
    return redirect(request, f"/forms/{form_id}/destinations", "The destination is removed.")


@post("/destinations/{id:int}/confirm")
async def confirm_settings(request: RelayRequest, id: Id) -> Html:
    await request.relay.destinations.change(request.caller, id, {})
    return redirect(request, f"/destinations/{id}", "The settings are confirmed, so nothing is held back any more.")


ROUTES = [confirm_settings, destination, send_test, backfill, replay, rotate_secret, revoke_links, remove]
