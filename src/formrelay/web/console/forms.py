"""Console pages that upload and remove forms, and show their questions and versions."""

from typing import Any

from litestar import get, post

from formrelay.app.forms.publishing import FormVersion
from formrelay.base.errors import BadContent, Conflict, NotFound, TooLarge
from formrelay.base.plurals import counted
from formrelay.base.threads import run_in_thread
from formrelay.forms.label import show_label
from formrelay.web.api.listing import Id
from formrelay.web.console.pages import Html, ask_first, paging_of, query_number, redirect, refused, render
from formrelay.web.console.posted import chosen_files, fields_of, posted_parts
from formrelay.web.console.questions import name_questions
from formrelay.web.request import RelayRequest

_QUESTIONS_A_PAGE = 50
_PARTS_IN_LIST = 12
_PARTS_A_PAGE = 200
_REFUSALS = (BadContent, Conflict, TooLarge)


@get("/forms")
async def forms(request: RelayRequest) -> Html:
    return render(request, "forms.html", page=await request.relay.overview.forms(request.caller, paging_of(request)))


@get("/forms/new")
async def upload_page(request: RelayRequest) -> Html:
    return render(request, "form_upload.html", typed={})


async def _publish(request: RelayRequest, typed: dict[str, str], key: str | None = None) -> tuple[FormVersion, bool]:
    """Publishes the uploaded form. Puts the posted fields in `typed`, so that an error page can show them again."""
    async with posted_parts(request) as parts:
        typed.update({name: parts.text(name) or "" for name in ("key", "language")})
        if len(files := chosen_files(parts, "file")) != 1:
            raise BadContent("Choose the form's file.")
        uploads = files + chosen_files(parts, "media")
        return await request.relay.forms.publish(
            request.caller, uploads, key or typed["key"] or None, typed["language"] or None
        )


@post("/forms/new", uploads=True)
async def upload(request: RelayRequest) -> Html:
    typed: dict[str, str] = {}
    try:
        published, new = await _publish(request, typed)
    except _REFUSALS as error:
        return refused(request, error, "form_upload.html", typed=typed)
    known = f"You had a form with this key already. It is at version {published.version} now."
    return redirect(request, f"/forms/{published.stored.id}", "The form is ready for submissions." if new else known)


async def _version(request: RelayRequest, form_id: int) -> FormVersion:
    version = query_number(request, "version")
    return await request.relay.forms.get(request.caller, str(form_id), version and min(version, 2**31 - 1))


@get("/forms/{id:int}")
async def questions(request: RelayRequest, id: Id) -> Html:
    shown, first = await _version(request, id), query_number(request, "after") or 0
    positions = range(first, first + _QUESTIONS_A_PAGE)
    named, label = await run_in_thread(
        lambda: (name_questions(shown.form, positions, range(_PARTS_IN_LIST)), show_label(shown.form))
    )
    more = positions.stop if positions.stop < len(shown.form.reading_order) else None
    return render(request, "form.html", form=shown.stored, shown=shown, questions=named, label=label, next=more)


@get("/forms/{id:int}/questions/{position:int}")
async def question(request: RelayRequest, id: Id, position: Id) -> Html:
    shown, first = await _version(request, id), query_number(request, "after") or 0
    if not 1 <= position <= len(shown.form.reading_order):
        raise NotFound(f"The form has no question {position}.")
    parts = range(first, first + _PARTS_A_PAGE)
    [named] = await run_in_thread(lambda: name_questions(shown.form, range(position - 1, position), parts))
    more = parts.stop if parts.stop < named.part_count else None
    return render(request, "form_question.html", form=shown.stored, shown=shown, named=named, next=more)


async def _versions(request: RelayRequest, form_id: int) -> dict[str, Any]:
    forms, name = request.relay.forms, str(form_id)
    return {
        "form": (await forms.get(request.caller, name)).stored,
        "versions": await forms.versions(request.caller, name),
        "typed": {},
    }


@get("/forms/{id:int}/versions")
async def versions(request: RelayRequest, id: Id) -> Html:
    return render(request, "form_versions.html", **await _versions(request, id))


@post("/forms/{id:int}/versions", uploads=True)
async def upload_version(request: RelayRequest, id: Id) -> Html:
    values = await _versions(request, id)
    try:
        published, _ = await _publish(request, values["typed"], values["form"].key)
    except _REFUSALS as error:
        return refused(request, error, "form_versions.html", **values)
    changed = published.version != values["form"].version
    message = (
        f"Version {published.version} is published." if changed else "Nothing changed, so there is no new version."
    )
    return redirect(request, f"/forms/{id}/versions", message)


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
    await request.relay.forms.remove(request.caller, str(id), with_submissions=bool(fields.text("erase")))
    return redirect(request, "/forms", "The form is removed.")


ROUTES = [forms, upload_page, upload, questions, question, versions, upload_version, remove]
