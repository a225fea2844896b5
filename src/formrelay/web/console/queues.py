"""Console pages that show queues, and catch up, pause, resume or discard for the selected ones."""

from litestar import get, post

from formrelay.base.errors import BadContent
from formrelay.base.exact_json import expect_one_of
from formrelay.base.plurals import counted
from formrelay.store.engine.pages import Paging
from formrelay.store.queries.deliveries import DeliveryFilter
from formrelay.store.queries.queues import QueueSummary
from formrelay.web.api.listing import Id
from formrelay.web.console.deliveries import wanted_state
from formrelay.web.console.pages import Html, as_number, ask_first, own_path, paging_of, redirect, render
from formrelay.web.console.posted import fields_of
from formrelay.web.request import RelayRequest


@get("/queues")
async def queues(request: RelayRequest) -> Html:
    page = await request.relay.queues.page(request.caller, paging_of(request, newest_first=False))
    return render(request, "queues.html", page=page)


@get("/queues/{id:int}")
async def queue(request: RelayRequest, id: Id) -> Html:
    relay, caller = request.relay, request.caller
    summary, wanted = await relay.queues.get(caller, id), DeliveryFilter(wanted_state(request), queue_id=id)
    return render(
        request,
        "queue.html",
        queue=summary,
        first=await relay.overview.delivery(caller, summary.first_delivery) if summary.first_delivery else None,
        destinations=(await relay.destinations.page(caller, Paging(20), queue_id=id)).items,
        form_names=await relay.overview.form_names(caller),
        page=await relay.overview.deliveries(caller, wanted, paging_of(request)),
        wanted=wanted,
    )


@post("/queues")
async def act(request: RelayRequest) -> Html:
    fields, relay, caller = fields_of(request), request.relay, request.caller
    action = expect_one_of(fields.text("do"), "do", ("catch-up", "pause", "resume", "discard"))
    back = own_path(fields.text("back"))
    chosen = [await _chosen(request, each) for each in dict.fromkeys(fields.all("chosen"))]
    if not chosen:
        return redirect(request, back, "Nothing was selected, so nothing was done.")
    if action == "discard":
        return await _discard_failed(request, chosen, back)
    which = "the queue" if len(chosen) == 1 else counted(len(chosen), "queue")
    if action == "catch-up":
        queued = sum([await relay.deliveries.catch_up(caller, each.id) for each in chosen])
        again = f"Queued {counted(queued, 'failed delivery', 'failed deliveries')} again. " if queued else ""
        return redirect(request, back, f"{again}What waits in {which} is tried now.")
    for each in chosen:
        await (relay.queues.pause if action == "pause" else relay.queues.resume)(caller, each.id)
    return redirect(request, back, f"{action.capitalize()}d {which}.")


async def _chosen(request: RelayRequest, text: str) -> QueueSummary:
    if (queue_id := as_number(text)) is None:
        raise BadContent("That is not a queue's number. Reload the page and try again.")
    return await request.relay.queues.get(request.caller, queue_id)


async def _discard_failed(request: RelayRequest, chosen: list[QueueSummary], back: str) -> Html:
    if not (failed := sum(each.failed for each in chosen)):
        return redirect(request, back, "There are no failed deliveries to discard.")
    question = f"Discard {counted(failed, 'failed delivery', 'failed deliveries')}?"
    consequence = "The receiver does not get what is discarded, so its copy may stay out of date."
    if asking := ask_first(request, question, consequence, button="Discard", back=back):
        return asking
    discarded = sum([await request.relay.queues.discard_failed(request.caller, each.id) for each in chosen])
    return redirect(request, back, f"Discarded {counted(discarded, 'delivery', 'deliveries')}.")


ROUTES = [queues, queue, act]
