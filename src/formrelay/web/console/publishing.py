"""Console pages that upload a form or a new version, and show what that changes before it is published."""

import hashlib
from typing import Any

import msgspec
from litestar import get, post

from formrelay.app.forms.next_version import Changes
from formrelay.base.errors import BadContent, Conflict, NotFound, TooLarge
from formrelay.forms.uploads import Upload
from formrelay.web.api.listing import Id
from formrelay.web.console.forms import versions_page
from formrelay.web.console.held_uploads import held_uploads, hold
from formrelay.web.console.pages import Html, redirect, refused, render
from formrelay.web.console.posted import chosen_files, fields_of, posted_parts
from formrelay.web.console.questions import TYPE_NAMES
from formrelay.web.request import RelayRequest

_REFUSALS = (BadContent, Conflict, TooLarge)


@get("/forms/new")
async def upload_page(request: RelayRequest) -> Html:
    return render(request, "form_upload.html", typed={})


@post("/forms/new", uploads=True)
async def upload(request: RelayRequest) -> Html:
    typed: dict[str, str] = {}
    try:
        return await _take_upload(request, typed)
    except _REFUSALS as error:
        return refused(request, error, "form_upload.html", typed=typed)


@post("/forms/{id:int}/versions", uploads=True)
async def upload_version(request: RelayRequest, id: Id) -> Html:
    values = await versions_page(request, id)
    try:
        return await _take_upload(request, values["typed"], values["form"].key)
    except _REFUSALS as error:
        return refused(request, error, "form_versions.html", **values)


async def _take_upload(request: RelayRequest, typed: dict[str, str], key: str | None = None) -> Html:
    """Publishes a new form, and asks about a new version. Fills `typed`, so that an error page can show it again."""
    async with posted_parts(request) as parts:
        typed.update({name: parts.text(name) or "" for name in ("key", "language")})
        if len(files := chosen_files(parts, "file")) != 1:
            raise BadContent("Choose the form's file.")
        uploads, language = files + chosen_files(parts, "media"), typed["language"] or None
        draft = await request.relay.forms.draft(request.caller, uploads, key or typed["key"] or None, language)
        changes = await request.relay.forms.changes(request.caller, draft)
        if changes.id is None:
            published, _ = await request.relay.forms.publish(request.caller, draft, after_version=0)
            lacking = changes.phone_problems or changes.missing_media
            words = "The form is published, but see what it lacks." if lacking else "The form is ready for submissions."
            return redirect(request, f"/forms/{published.stored.id}", words)
        if not changes.changed:
            return _unchanged(request, changes)
        return render(request, "form_changes.html", **_values(changes, await hold(request, uploads), language, {}))


@post("/forms/{id:int}/publish")
async def publish(request: RelayRequest, id: Id) -> Html:
    values = await versions_page(request, id)
    try:
        async with held_uploads(request) as uploads:
            return await _answer(request, uploads, values["form"].key)
    except _REFUSALS as error:
        return refused(request, error, "form_versions.html", **values)


async def _answer(request: RelayRequest, uploads: list[Upload], key: str) -> Html:
    """Publishes held uploads, if that does no harm of which the owner has not been told. Otherwise asks again."""
    fields, forms, caller = fields_of(request), request.relay.forms, request.caller
    pairs = zip(fields.all("old"), fields.all("new"), strict=False)
    renamed, language = {old: new.strip() for old, new in pairs if new.strip()}, fields.text("language") or None
    draft = await forms.draft(caller, uploads, key, language)

    def page(changes: Changes) -> dict[str, Any]:
        if changes.id is None:
            raise NotFound("The form has just been removed.")
        return _values(changes, fields.exact("held"), language, renamed)

    try:
        changes = await forms.changes(caller, draft, renamed)
    except BadContent as error:
        return refused(request, error, "form_changes.html", **page(await forms.changes(caller, draft)))
    if not changes.changed:
        return _unchanged(request, changes)
    if fields.text("version") != str(changes.version):
        problem = Conflict("Another version was published meanwhile, so this one was not. Here is what it changes now.")
        return refused(request, problem, "form_changes.html", **page(changes))
    if fields.text("do") == "check":
        return render(request, "form_changes.html", **page(changes))
    if _warnings(changes) not in ("", fields.text("warnings")):
        problem = Conflict("This is not published yet, because its effects have changed. Check them again.")
        return refused(request, problem, "form_changes.html", **page(changes))
    published, _ = await forms.publish(caller, draft, renamed, confirm=True, after_version=changes.version - 1)
    return redirect(request, f"/forms/{changes.id}/versions", f"Version {published.version} is published.")


def _unchanged(request: RelayRequest, changes: Changes) -> Html:
    return redirect(request, f"/forms/{changes.id}/versions", "Nothing changed, so there is no new version.")


def _warnings(changes: Changes) -> str:
    """A digest of what the owner must have seen before publishing. Empty if there is nothing."""
    if not (changes.needs_confirmation or changes.shares_no_question):
        return ""
    losing = [(each.id, each.dropped) for each in changes.destinations if each.dropped]
    seen = losing, changes.dropped_language, changes.shares_no_question
    return hashlib.sha256(msgspec.json.encode(seen)).hexdigest()


def _values(changes: Changes, held: str, language: str | None, renamed: dict[str, str]) -> dict[str, Any]:
    return {
        "changes": changes,
        "held": held,
        "language": language or "",
        "renamed": renamed,
        "warnings": _warnings(changes),
        "type_name": lambda name: name.replace(kind := name.partition(" ")[0], TYPE_NAMES[kind]),
    }


ROUTES = [upload_page, upload, upload_version, publish]
