"""The console: pages rendered on the server, over what `app` lets a caller do.

Each module holds the routes of one resource. Rules and queries do not belong here, but in `app` and `store`.

A route takes a `RelayRequest`. By the time it runs, `repeats.safe_to_repeat` has set `request.caller`, and
`guards.member_of(request).email` says who is acting. A `FormrelayError` that it raises becomes an error page.
A route needs no code against a double click or a retry: it acts once, if it makes its changes in its own task.

A route is for admins unless `page_rights` lists it. `ui.action` draws nothing for a role that cannot use it; put other
controls and links inside `{% if may("/path") %}`, or `{% if may("/path", "POST") %}`.

Reading what was posted (`posted`). Every form holds `{{ ui.csrf() }}`; a script posts a form's own data.
    fields_of(request)                    a plain form's fields, already read and checked
    async with posted_parts(request)      a multipart form, for a route declared with `uploads=True`

Answering (`pages`).
    render(request, "x.html", **values)   `render_in_thread` does the same off the event loop, for huge pages
    redirect(request, path, "Saved.")     the message is shown once, on the next page
    refused(request, error, "x.html", …)  the form again, with `problem` shown above it and the error's status
    ask_first(request, …)                 a page that asks before a destructive POST; None once it is confirmed
    paging_of(request)                    newest first, from `?after=`; `ui.pagination(page.next)` makes the links

Templates extend `base.html` (blocks `title`, `head`, `crumbs`, `heading`, `actions`, `content`), or `form_base.html`
for the tabs of one `form`, with `{% set tab = "submissions" %}`. `ui.html` has the macros, imported by
`{% import "ui.html" as ui with context %}`, and `static/console.css` the components. The filters are in
`wording`. `static("x.css")` is the address of a file in `static/`.

The content security policy allows no inline script or style. Pages work without script; `static/console.js` adds local
times, `data-copy` buttons, and the refreshing of each element that has `data-live` and an id.
"""

from litestar import Router

from formrelay.web.console import (
    account,
    assets,
    confirming,
    connecting,
    deliveries,
    destination_actions,
    destinations,
    forms,
    members,
    models,
    overview,
    publishing,
    queues,
    repeats,
    setup,
    sources,
    submissions,
    tokens,
)
from formrelay.web.console.guards import same_origin_only
from formrelay.web.console.pages import error_page

_SIGNED_IN = [
    *overview.ROUTES,
    *forms.ROUTES,
    *publishing.ROUTES,
    *connecting.ROUTES,
    *setup.ROUTES,
    *sources.ROUTES,
    *submissions.ROUTES,
    *destinations.ROUTES,
    *destination_actions.ROUTES,
    *queues.ROUTES,
    *deliveries.ROUTES,
    *models.ROUTES,
    *tokens.ROUTES,
    *members.ROUTES,
    *account.ROUTES,
    *confirming.ROUTES,
    *repeats.ROUTES,
]
_OPEN = [*account.OPEN_ROUTES, *assets.ROUTES]


def console_routes() -> list[Router]:
    return [
        Router(
            "/",
            route_handlers=routes,
            middleware=[checks],
            exception_handlers={Exception: error_page},
            include_in_schema=False,
        )
        for routes, checks in ((_SIGNED_IN, repeats.safe_to_repeat), (_OPEN, same_origin_only))
    ]
