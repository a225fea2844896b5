"""A form's destinations, and the page on which one is set up."""

import re
from typing import Any

from litestar import get, post

from formrelay.app.destinations.configuration import EditedMeanwhile, ShownDestination
from formrelay.app.destinations.previews import Draft
from formrelay.app.forms.publishing import FormVersion
from formrelay.base.errors import BadContent, Conflict
from formrelay.destinations import registry
from formrelay.destinations.settings import SIGN_IN
from formrelay.web.api.listing import Id
from formrelay.web.console import destination_conflicts, destination_fields, destination_words, starting_points
from formrelay.web.console.destination_actions import secret_page
from formrelay.web.console.insertable import insertable
from formrelay.web.console.pages import Html, paging_of, redirect, refused, render, render_in_thread
from formrelay.web.console.posted import Fields, fields_of
from formrelay.web.console.starting_points import AddressBox, Start
from formrelay.web.request import RelayRequest


@get("/forms/{id:int}/destinations")
async def of_form(request: RelayRequest, id: Id) -> Html:
    relay, caller = request.relay, request.caller
    form = (await relay.forms.get(caller, str(id))).stored
    page = await relay.destinations.page(caller, paging_of(request, newest_first=False), str(id))
    counts = await relay.destinations.counts(caller, [each.id for each in page.items])
    queues = {queue_id: await relay.queues.get(caller, queue_id) for queue_id in {each.queue_id for each in page.items}}
    return render(request, "form_destinations.html", form=form, page=page, queues=queues, counts=counts)


def _start(request: RelayRequest, typed: Fields | None = None) -> Start | None:
    """The starting point that the page's address names, unless a URL of another type has been typed since."""
    start = starting_points.STARTS.get(request.query_params.get("start", ""))
    return start if start and (typed is None or destination_fields.chosen_type(typed) is start.type) else None


def _address_box(request: RelayRequest, typed: Fields) -> AddressBox:
    return starting_points.address_box(destination_fields.chosen_type(typed), _start(request, typed))


def _with_url(typed: Fields, url: str) -> Fields:
    return Fields([("url", url), *(pair for pair in typed.pairs if pair[0] != "url")])


def _posted(request: RelayRequest, shown: FormVersion) -> Fields:
    typed = fields_of(request)
    url = destination_fields.chosen_type(typed).with_scheme(typed.text("url"))
    return destination_fields.for_chosen_type(_with_url(typed, url), shown.form)


def _in_page_words(request: RelayRequest, message: str, typed: Fields, stored: ShownDestination | None) -> str:
    label = _address_box(request, typed).label if stored or _start(request, typed) else "URL"
    return re.sub("^URL:", f"{label}:", destination_words.in_page_words(message, typed))


async def _draft(request: RelayRequest, shown: FormVersion, stored: ShownDestination | None, typed: Fields) -> Draft:
    url = typed.text("url") or _address_box(request, typed).example.removesuffix("…")
    try:
        document = destination_fields.as_draft(_with_url(typed, url), shown.form)
    except BadContent as error:
        draft = Draft(0, problem=str(error))
    else:
        draft = await request.relay.previews.draft(
            request.caller, str(shown.stored.id), document.pop("when"), document, stored.settings if stored else None
        )
    draft.problem = draft.problem and _in_page_words(request, draft.problem, typed, stored)
    return draft


async def _values(
    request: RelayRequest, shown: FormVersion, stored: ShownDestination | None, typed: Fields
) -> dict[str, Any]:
    draft, typed = await _draft(request, shown, stored, typed), destination_fields.with_account_in_boxes(typed)
    chosen = destination_fields.chosen_type(typed)
    start = _start(request, typed)
    preset = start.point.fields if start and request.method == "GET" else {}  # these need no attention
    changed = (
        each
        for each in chosen.fields.values()
        if each.name not in preset and not destination_fields.is_default(each, typed, shown.form)
    )
    return {
        "form": shown.stored,
        "questions": shown.form.reading_order,
        "stored": stored,
        "typed": typed,
        "seen": typed.text("seen") or (destination_conflicts.as_seen(stored, shown.form) if stored else ""),
        "differences": (),
        "schemes": registry.either(sorted(registry.PORTS)),
        "chosen": chosen,
        "start": start,
        "choices": () if stored or _start(request) or request.method == "POST" else starting_points.by_group(),
        "address": _address_box(request, typed),
        "alternatives": [each for each in registry.TYPES.values() if each.ports.keys() & chosen.ports.keys()],
        "sections": destination_fields.sections(chosen),
        "open_sections": {field.setting.section for field in changed} | ({SIGN_IN} if typed.text("auth") else set()),
        "typed_headers": destination_fields.typed_headers,
        "insertable": insertable((await request.relay.forms.get(request.caller, str(shown.stored.id))).form),
        "draft": draft,
    }


async def _settings_page(request: RelayRequest, form_id: int, stored: ShownDestination | None) -> Html:
    shown = await request.relay.destinations.questions(request.caller, str(form_id))
    start = None if stored else _start(request)
    typed = (
        starting_points.first_fields(start, shown.form) if start else destination_fields.as_fields(stored, shown.form)
    )
    typed = destination_fields.for_chosen_type(typed, shown.form)
    values = await _values(request, shown, stored, typed)
    return await render_in_thread(request, "destination_settings.html", **values)


async def _add(request: RelayRequest, shown: FormVersion, typed: Fields) -> Html:
    if start := _start(request, typed):
        starting_points.check_replaced(start, typed.text("url"))
    document = destination_fields.as_document(typed, shown.form, None)
    added, secret = await request.relay.destinations.add(request.caller, str(shown.stored.id), document)
    if added.type.signs and not (start and start.point.group == "chat"):  # no chat service checks a signature
        return secret_page(request, shown.stored, added, secret, new=True)
    return redirect(request, f"/destinations/{added.id}", "The destination is added. To check it, send a test below.")


async def _save(request: RelayRequest, form_id: int, stored: ShownDestination | None) -> Html:
    destinations, caller = request.relay.destinations, request.caller
    shown = await destinations.questions(caller, str(form_id))
    typed = _posted(request, shown)
    if typed.text("preview"):
        template = "destination_draft.html" if "x-refresh" in request.headers else "destination_settings.html"
        return await render_in_thread(request, template, **await _values(request, shown, stored, typed))
    try:
        if stored is None:
            return await _add(request, shown, typed)
        differences, merged = destination_conflicts.changed_since_opened(typed, stored, shown.form)
        if differences:
            seen = ("seen", destination_conflicts.as_seen(stored, shown.form))
            values = await _values(
                request, shown, stored, destination_fields.for_chosen_type(Fields([seen, *merged.pairs]), shown.form)
            )
            return render(request, "destination_settings.html", 409, **values | {"differences": differences})
        await destinations.change(caller, stored.id, destination_fields.as_document(typed, shown.form, stored), stored)
    except EditedMeanwhile:
        return await _save(request, form_id, await destinations.get(caller, stored.id) if stored else None)
    except (BadContent, Conflict) as error:
        worded = type(error)(_in_page_words(request, str(error), typed, stored))
        return refused(request, worded, "destination_settings.html", **await _values(request, shown, stored, typed))
    return redirect(request, f"/destinations/{stored.id}", "Saved.")


@get("/forms/{id:int}/destinations/new")
async def add_page(request: RelayRequest, id: Id) -> Html:
    return await _settings_page(request, id, None)


@post("/forms/{id:int}/destinations/new")
async def add(request: RelayRequest, id: Id) -> Html:
    return await _save(request, id, None)


@get("/destinations/{id:int}/edit")
async def change_page(request: RelayRequest, id: Id) -> Html:
    stored = await request.relay.destinations.get(request.caller, id)
    return await _settings_page(request, stored.form_id, stored)


@post("/destinations/{id:int}/edit")
async def change(request: RelayRequest, id: Id) -> Html:
    stored = await request.relay.destinations.get(request.caller, id)
    return await _save(request, stored.form_id, stored)


ROUTES = [of_form, add_page, add, change_page, change]
