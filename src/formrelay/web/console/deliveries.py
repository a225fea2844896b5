"""Console pages that list, show, replay and discard deliveries."""

from contextlib import suppress
from typing import get_args

from litestar import get, post
from litestar.params import FromPath

from formrelay.base.errors import BadContent, Conflict, NotFound, TooLarge
from formrelay.base.exact_json import expect_one_of
from formrelay.base.plurals import counted
from formrelay.store.queries.deliveries import DeliveryFilter, DeliveryState, ListedDelivery
from formrelay.web.console.pages import Html, ask_first, own_path, paging_of, query_number, redirect, render
from formrelay.web.console.posted import fields_of
from formrelay.web.request import RelayRequest


def wanted_state(request: RelayRequest) -> DeliveryState | None:
    states: tuple[DeliveryState, ...] = get_args(DeliveryState)
    return next((state for state in states if state == request.query_params.get("state")), None)


@get("/deliveries")
async def deliveries(request: RelayRequest) -> Html:
    wanted = DeliveryFilter(
        wanted_state(request),
        query_number(request, "destination"),
        query_number(request, "queue"),
        request.query_params.get("submission") or None,
    )
    page = await request.relay.overview.deliveries(request.caller, wanted, paging_of(request))
    return render(request, "deliveries.html", page=page, wanted=wanted)


@get("/deliveries/{id:str}")
async def delivery(request: RelayRequest, id: FromPath[str]) -> Html:
    relay, caller = request.relay, request.caller
    described = await relay.overview.delivery(caller, id)
    _, attempts = await relay.deliveries.get(caller, id)
    queue = await relay.queues.get(caller, described.delivery.queue_id)
    sent, why_not = None, ""
    if not caller.has_role("admin"):
        why_not = "Only admins see the request, since its URL or its template can hold a secret."
    elif "x-refresh" not in request.headers:  # the request is no live part, and can be costly to build
        try:
            sent = await relay.previews.request_of(caller, id)
        except (NotFound, BadContent, TooLarge) as error:
            why_not = str(error)
    return render(
        request,
        "delivery.html",
        row=described,
        attempts=attempts,
        queue=queue,
        sent=sent,
        why_not=why_not,
        newer=await relay.deliveries.newer_than(caller, id),
    )


@post("/deliveries")
async def act(request: RelayRequest) -> Html:
    fields = fields_of(request)
    action, back = expect_one_of(fields.text("do"), "do", ("replay", "discard")), own_path(fields.text("back"))
    chosen = [(await request.relay.deliveries.get(request.caller, each))[0] for each in set(fields.all("chosen"))]
    if not chosen:
        return redirect(request, back, "Nothing was selected, so nothing was done.")
    return await (_replay if action == "replay" else _discard)(request, chosen, back)


def _deliveries(amount: int) -> str:
    return counted(amount, "delivery", "deliveries")


async def _replay(request: RelayRequest, chosen: list[ListedDelivery], back: str) -> Html:
    # A replay sends a submission's newest state, so once for each submission and destination is enough.
    replayed: dict[tuple[int, int], str | None] = {}
    refused = 0
    for each in sorted(chosen, key=lambda each: each.number):
        if (pair := (each.destination_id, each.respondent_id)) not in replayed:
            try:
                replayed[pair] = await request.relay.deliveries.replay(request.caller, each.id)
            except Conflict:
                refused += 1
    queued = list(filter(None, replayed.values()))
    words = [f"Queued {_deliveries(len(queued))}." if queued else "Nothing was queued."]
    if refused:
        words.append(f"Left out {refused:,}: still pending, or for a destination that was removed.")
    if skipped := len(replayed) - len(queued):
        words.append(f"Left out {skipped:,}: the destination does not take the event that is needed.")
    if len(queued) == 1 and back == f"/deliveries/{chosen[0].id}" != f"/deliveries/{queued[0]}":
        back, words = f"/deliveries/{queued[0]}", ["The submission's newest state was queued as this new delivery."]
    return redirect(request, back, " ".join(words))


async def _discard(request: RelayRequest, chosen: list[ListedDelivery], back: str) -> Html:
    undelivered = [each for each in chosen if each.state in ("pending", "failed")]
    if not undelivered:
        return redirect(request, back, "Only pending and failed deliveries can be discarded, so nothing was done.")
    consequence = (
        "The receiver does not get what is discarded, so its copy may stay out of date. You can replay it later."
    )
    if asking := ask_first(
        request, f"Discard {_deliveries(len(undelivered))}?", consequence, button="Discard", back=back
    ):
        return asking
    discarded = 0
    # From the back, or discarding the first would let the queue send the next that was chosen.
    for each in sorted(undelivered, key=lambda each: (bool(each.tries), -each.number)):
        with suppress(Conflict):  # delivered meanwhile
            await request.relay.deliveries.discard(request.caller, each.id)
            discarded += 1
    return redirect(request, back, f"Discarded {_deliveries(discarded)}.")


ROUTES = [deliveries, delivery, act]
