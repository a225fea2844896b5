"""Console pages that list and remove forms, and show their questions and versions."""

from typing import Any

from litestar import get, post
from litestar.response import Stream

from formrelay.app.forms.offers import on_phones
from formrelay.app.forms.publishing import FormVersion
from formrelay.app.forms.removal import DeletionsUnconfirmed
from formrelay.base.errors import BadContent, NotFound, TooLarge
from formrelay.base.plurals import counted
from formrelay.base.threads import run_in_thread
from formrelay.forms.label import show_label
from formrelay.web.api.listing import Id
from formrelay.web.console.pages import Html, ask_first, paging_of, query_number, redirect, refused, render
from formrelay.web.console.posted import fields_of
from formrelay.web.console.questions import name_questions
from formrelay.web.downloads import download
from formrelay.web.request import RelayRequest

_QUESTIONS_A_PAGE = 50
_PARTS_IN_LIST = 12
_PARTS_A_PAGE = 200


@get("/forms")
async def forms(request: RelayRequest) -> Html:
    return render(request, "forms.html", page=await request.relay.overview.forms(request.caller, paging_of(request)))


async def _version(request: RelayRequest, form_id: int) -> FormVersion:
    version = query_number(request, "version")
    return await request.relay.forms.get(request.caller, str(form_id), version and min(version, 2**31 - 1))


async def _questions_page(request: RelayRequest, form_id: int) -> dict[str, Any]:
    shown, first = await _version(request, form_id), query_number(request, "after") or 0
    history = await request.relay.forms.versions(request.caller, str(form_id))
    positions = range(first, first + _QUESTIONS_A_PAGE)
    named, label = await run_in_thread(
        lambda: (name_questions(shown.form, positions, range(_PARTS_IN_LIST)), show_label(shown.form))
    )
    return {
        "form": shown.stored,
        "shown": shown,
        "version": history[shown.version - 1],
        "served": on_phones(history),
        "questions": named,
        "label": label,
        "next": positions.stop if positions.stop < len(shown.form.reading_order) else None,
    }


@get("/forms/{id:int}")
async def questions(request: RelayRequest, id: Id) -> Html:
    return render(request, "form.html", **await _questions_page(request, id))


@post("/forms/{id:int}/label")
async def set_label(request: RelayRequest, id: Id) -> Html:
    pattern = fields_of(request).text("label")
    try:
        shown, changed = await request.relay.forms.set_label(request.caller, str(id), pattern)
    except (BadContent, TooLarge) as error:
        return refused(request, error, "form.html", **await _questions_page(request, id) | {"label": pattern})
    saved = f"The label is saved, as version {shown.version}. Earlier versions keep theirs."
    return redirect(request, f"/forms/{id}", saved if changed else "The label is unchanged.")


@get("/forms/{id:int}/questions/{position:int}")
async def question(request: RelayRequest, id: Id, position: Id) -> Html:
    shown, first = await _version(request, id), query_number(request, "after") or 0
    if not 1 <= position <= len(shown.form.reading_order):
        raise NotFound(f"The form has no question {position}.")
    parts = range(first, first + _PARTS_A_PAGE)
    [named] = await run_in_thread(lambda: name_questions(shown.form, range(position - 1, position), parts))
    more = parts.stop if parts.stop < named.part_count else None
    return render(request, "form_question.html", form=shown.stored, shown=shown, named=named, next=more)


async def versions_page(request: RelayRequest, form_id: int) -> dict[str, Any]:
    forms, name = request.relay.forms, str(form_id)
    history = await forms.versions(request.caller, name)
    return {
        "form": (await forms.get(request.caller, name)).stored,
        "versions": history,
        "served": on_phones(history),
        "typed": {},
    }


@get("/forms/{id:int}/versions")
async def versions(request: RelayRequest, id: Id) -> Html:
    return render(request, "form_versions.html", **await versions_page(request, id))


@get("/forms/{id:int}/versions/{version:int}/file")
async def version_file(request: RelayRequest, id: Id, version: Id) -> Stream:
    medium = request.query_params.get("media")
    return await download(*await request.relay.form_downloads.get(request.caller, str(id), version, medium))


@post("/forms/{id:int}/remove")
async def remove(request: RelayRequest, id: Id) -> Html:
    summary = await request.relay.overview.form(request.caller, str(id))
    consequence = (
        f"This erases the form with its {counted(summary.submissions, 'submission')}, their files, and its "
        f"{counted(summary.destinations, 'destination')}. What has not been delivered never will be, and receivers are "
        "not told to drop their copies. It cannot be undone."
    )
    question, back = f"Remove “{summary.form.name}”?", f"/forms/{id}/versions"
    # Submissions that come between question and answer are not erased on the word that there were none.
    fields = fields_of(request)
    if summary.submissions and not fields.text("erase"):
        fields.pairs = [("csrf", fields.text("csrf")), ("erase", "yes")]
    if asking := ask_first(request, question, consequence, button="Erase the form", back=back):
        return asking
    erase, abandon = bool(fields.text("erase")), bool(fields.text("abandon"))
    try:
        await request.relay.forms.remove(request.caller, str(id), with_submissions=erase, with_deletions=abandon)
    except DeletionsUnconfirmed as refusal:
        fields.pairs = [("csrf", fields.text("csrf")), ("abandon", "yes")]
        cause = refusal.cause.replace("`deleted` for", "the deletion of")
        consequence = f"{cause} If you remove the form now, its receiver may keep that data for ever."
        asking = ask_first(
            request, question, consequence, button="Remove it all the same", back=f"/forms/{id}/destinations"
        )
        assert asking  # the answer to the first question is no longer among the fields
        return asking
    return redirect(request, "/forms", "The form is removed.")


ROUTES = [forms, questions, set_label, question, versions, version_file, remove]
