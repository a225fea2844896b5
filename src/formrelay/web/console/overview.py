"""The console's overview page and its list of alerts."""

from litestar import get

from formrelay.alerts.texts import subject
from formrelay.app.status.overview import MOST_SHOWN
from formrelay.web.console.chart import SPANS, draw
from formrelay.web.console.pages import Html, paging_of, render
from formrelay.web.request import RelayRequest


@get("/")
async def overview(request: RelayRequest) -> Html:
    span = SPANS.get(request.query_params.get("span", ""), SPANS["day"])
    status = await request.relay.overview.status(request.caller, span.periods, span.length)
    return render(
        request,
        "overview.html",
        queue_status=status,
        intake=await request.relay.overview.intake(request.caller),
        chart=draw(status.periods),
        most_shown=MOST_SHOWN,
        span=span,
        spans=SPANS,
        emails=bool(request.relay.settings.smtp_url),
    )


@get("/alerts")
async def alerts(request: RelayRequest) -> Html:
    page = await request.relay.queues.alerts(request.caller, paging_of(request))
    return render(request, "alerts.html", page=page, subject=subject, emails=bool(request.relay.settings.smtp_url))


ROUTES = [overview, alerts]
