"""Console routes that edit a submission, or add one by hand."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import parse_qsl

from litestar import get, post
from litestar.params import FromPath
from litestar.types import ControllerRouterHandler

from formrelay.app.submissions.search import Suggestions
from formrelay.base import exact_json
from formrelay.base.errors import BadContent, Conflict, TooLarge, Unavailable
from formrelay.base.limits import Limits
from formrelay.base.threads import run_in_thread
from formrelay.forms.answers import Revision
from formrelay.forms.submission import Edit
from formrelay.web.bodies import Parts
from formrelay.web.console.guards import member_of
from formrelay.web.console.pages import Html, query_number, redirect
from formrelay.web.console.posted import posted_parts
from formrelay.web.console.submissions.editor.drafts import Sent, changed, tidied
from formrelay.web.console.submissions.editor.fields import Posted
from formrelay.web.console.submissions.editor.merging import merge
from formrelay.web.console.submissions.editor.page import Editor
from formrelay.web.request import RelayRequest


@asynccontextmanager
async def _posted(request: RelayRequest) -> AsyncIterator[Posted]:
    async with posted_parts(request) as parts:
        yield await run_in_thread(lambda: _split_fields_and_files(parts, request.relay.settings.limits))


def _split_fields_and_files(parts: Parts, limits: Limits) -> Posted:
    """Separates the posted text from the files.

    The script sends all text in the one part `fields`, as a page may have more fields than a request has parts.
    """
    # A byte of an answer may come as three, and its field has a name. The exact size is checked when it is saved.
    typed = sum(part.size for name, part in parts.all if not name.endswith(":add"))
    limits.check("answers_bytes", typed // 4, "The size of the answers")
    texts: list[tuple[str, str]] = []
    files = []
    for name, part in parts.all:
        if name.endswith(":add"):
            files += [(name, part)] if part.name != name else []  # an empty file box has no file name
        elif name == "fields":
            fields = part.read().decode(errors="replace")
            limits.check("answers_bytes", len('"":"",') * (len(texts) + fields.count("&")), "The size of the answers")
            texts += parse_qsl(fields, keep_blank_values=True)
        else:
            texts.append((name, part.read().decode(errors="replace")))
    return Posted(texts, files)


def _number(posted: Posted, name: str) -> int:
    return exact_json.expect_whole_number(posted.text(name), name)


async def _editor(request: RelayRequest, base: Revision) -> Editor:
    return Editor(await request.relay.forms.get(request.caller, str(base.form_id), base.form_version), base)


@get("/submissions/{submission_id:str}/edit")
async def open_editor(request: RelayRequest, submission_id: FromPath[str]) -> Html:
    editor = await _editor(request, await request.relay.submissions.get(request.caller, submission_id))
    return await editor.page(request)


@post("/submissions/{submission_id:str}/edit", uploads=True)
async def save_edit(request: RelayRequest, submission_id: FromPath[str]) -> Html:
    async with _posted(request) as posted:
        base = await request.relay.submissions.get(request.caller, submission_id, _number(posted, "revision"))
        editor = await _editor(request, base)
        await run_in_thread(lambda: editor.read(posted))
        if "do" in posted:
            return await editor.page(request)
        try:
            await editor.check(request)
            return redirect(request, f"/submissions/{base.submission_id}", await _save(request, editor, base))
        except (BadContent, TooLarge, Unavailable) as error:
            return await editor.page(request, error)
        except Conflict:
            return await _show_conflict(request, editor, base)


async def _save(request: RelayRequest, editor: Editor, base: Revision) -> str:
    sent, comment = Sent(), editor.comment.strip() or None
    answers = await run_in_thread(lambda: sent.level(base.form, changed(base.form, base.answers, tidied(editor.draft))))
    if answers or editor.completed != base.completed:
        edit = Edit(answers, editor.completed, member_of(request).email, comment, base.number)
        receipt = await request.relay.editing.edit(request.caller, base.submission_id, edit, [*sent.uploads.values()])
        if receipt.result == "changed":
            return f"Saved as revision {receipt.revision}."
    return "Nothing was changed, so there is no new revision" + (" to keep your comment." if comment else ".")


async def _show_conflict(request: RelayRequest, editor: Editor, base: Revision) -> Html:
    newest = await request.relay.submissions.get(request.caller, base.submission_id)
    rebased = await _editor(request, newest)
    rebased.draft, rebased.conflict = await run_in_thread(lambda: merge(base, tidied(editor.draft), newest))
    rebased.completed = newest.completed if editor.completed == base.completed else editor.completed
    rebased.comment, rebased.left_blank = editor.comment, editor.left_blank
    return await rebased.page(request)


@get("/forms/{form:str}/submissions/new")
async def open_blank_editor(request: RelayRequest) -> Html:
    return await Editor(await request.relay.forms.get(request.caller, request.path_text("form"))).page(request)


@post("/forms/{form:str}/submissions/new", uploads=True)
async def save_new(request: RelayRequest) -> Html:
    async with _posted(request) as posted:
        version = await request.relay.forms.get(request.caller, request.path_text("form"), _number(posted, "version"))
        editor = Editor(version)
        await run_in_thread(lambda: editor.read(posted))
        if "do" in posted:
            return await editor.page(request)
        sent = Sent()
        submission: dict[str, Any] = {
            "answers": await run_in_thread(lambda: sent.level(version.form, tidied(editor.draft))),
            "key": editor.key.strip(),
            "completed": editor.completed,
            "submitted_at": editor.submitted_at,
            "by": member_of(request).email,
            "form_version": version.version,
        }
        body, files = exact_json.encode(submission), [*sent.uploads.values()]
        try:
            await editor.check(request)
            receipt = await request.relay.intake.submit(
                request.caller, str(version.stored.id), body, files, by_hand=True
            )
        except (BadContent, Conflict, TooLarge, Unavailable) as error:
            return await editor.page(request, error)
    news = "is added" if receipt.result == "new" else "has this key and these answers already"
    return redirect(request, f"/submissions/{receipt.id}", f"Submission {receipt.respondent_id} {news}.")


@get("/forms/{form:str}/choices")
async def suggest(request: RelayRequest) -> Suggestions:
    query = request.query_params
    return await request.relay.search.suggest(
        request.caller,
        request.path_text("form"),
        query_number(request, "version") or 0,
        query.get("question", ""),
        query.get("column"),
        query.get("q", ""),
        query.get("after", ""),
    )


ROUTES: list[ControllerRouterHandler] = [open_editor, save_edit, open_blank_editor, save_new, suggest]
