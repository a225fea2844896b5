"""`formrelay submission`: adds, shows, edits and erases submissions."""

from pathlib import Path
from typing import Annotated, Any

import typer

from formrelay.base import exact_json
from formrelay.base.errors import BadContent
from formrelay.cli.client import Client, call, given, items, segment
from formrelay.cli.commands.export import Since, Until
from formrelay.cli.commands.form import FormName
from formrelay.cli.commands.submit import submit
from formrelay.cli.destination_flags import Data, Format, RbrLink, Version
from formrelay.cli.flags import argument, flag, switch, with_flags_of
from formrelay.cli.output import AsJson, print_document, print_item, print_list, print_rows, progress, report, say
from formrelay.cli.typed_answers import TypedAnswers, read_answers

app = typer.Typer(help="Read, edit and erase submissions.")

_Id = Annotated[str, argument("ID", "The submission's id, which payloads call SubmissionID.")]
_Revision = Annotated[int | None, flag("An earlier revision.", "n")]
_By = Annotated[str | None, flag("Who does this.", "name")]
_Completed = Annotated[bool | None, switch("--completed/--partial", "Whether the response is complete.")]


@app.command()
@with_flags_of(read_answers)
def add(
    typed: TypedAnswers,
    form: FormName,
    files: Annotated[list[Path] | None, argument("[FILE]...", "Files to take as `formrelay submit` does.")] = None,
    key: Annotated[str | None, flag("A key of your own, which makes sending it twice safe.", "key")] = None,
    by: _By = None,
    completed: _Completed = None,
    submitted_at: Annotated[str | None, flag("When it was filled in (ISO 8601). Default: now.", "time")] = None,
    form_version: Annotated[int | None, flag("The version that it was made on. Default: the newest.", "n")] = None,
    as_json: AsJson = False,
) -> None:
    """Add one submission from flags, or those in files."""
    fields = {"key": key, "by": by, "completed": completed, "submitted_at": submitted_at, "form_version": form_version}
    if files and (any(typed) or given(fields)):
        raise BadContent("Give either files or flags: a file is sent as it is.")
    if files:
        submit(form, files, as_json=as_json)
        return
    if not any(typed):
        raise BadContent("There are no answers. Give a file, or --answer KEY=VALUE.")
    path = f"/forms/{segment(form)}"
    answers = typed.for_form(call("GET", path, query={"version": form_version}), {})
    stored = _send("POST", f"{path}/submissions", {"answers": answers, **given(fields)}, typed)
    report(stored, as_json, f"Stored as {stored['id']}, respondent {stored['respondent_id']}.")


@app.command("list")
def list_submissions(form: FormName, since: Since = None, until: Until = None, as_json: AsJson = False) -> None:
    """List a form's submissions, oldest first."""
    columns = "id respondent_id revision completed submitted_at key label"
    empty = "No submissions yet. Send some: formrelay submit FORM FILE"
    empty = "No submissions in that period." if since or until else empty
    print_list(items(f"/forms/{segment(form)}/submissions", since=since, until=until), as_json, columns, empty)


@app.command()
def show(id: _Id, revision: _Revision = None, as_json: AsJson = False) -> None:
    """Show a submission and its answers."""
    submission = call("GET", f"/submissions/{segment(id)}", query={"revision": revision})
    print_item(submission, as_json, without="answers")
    if not as_json:
        say()
        print_rows([("QUESTION", "ANSWER"), *submission["answers"].items()], heading=True)


@app.command()
@with_flags_of(read_answers)
def edit(
    typed: TypedAnswers,
    id: _Id,
    completed: _Completed = None,
    by: _By = None,
    comment: Annotated[str | None, flag("Why it is changed.")] = None,
    revision: Annotated[int | None, flag("Refuse the edit unless this is still the newest revision.", "n")] = None,
    as_json: AsJson = False,
) -> None:
    """Change answers. Destinations get the new revision."""
    if not any(typed) and completed is None:
        raise BadContent("Nothing to change. Give --answer KEY=VALUE, --completed or --partial.")
    path = f"/submissions/{segment(id)}"
    before = call("GET", path)
    form = call("GET", f"/forms/{before['form']}", query={"version": before["form_version"]})
    # Rows that are not named are sent back as they were read, which must not undo an edit made in between.
    revision = before["revision"] if revision is None else revision
    fields = {"completed": completed, "by": by, "comment": comment, "revision": revision}
    stored = _send("PATCH", path, {"answers": typed.for_form(form, before["answers"]), **given(fields)}, typed)
    outcome = "Nothing changed: it stays at" if stored["revision"] == before["revision"] else "Saved as"
    report(stored, as_json, f"{outcome} revision {stored['revision']}.")


@app.command()
def remove(id: _Id, by: _By = None, as_json: AsJson = False) -> None:
    """Erase a submission, and tell destinations to drop their copy."""
    report(call("DELETE", f"/submissions/{segment(id)}", query={"by": by}), as_json, f"Erased {id}.")


@app.command()
def revisions(id: _Id, as_json: AsJson = False) -> None:
    """List a submission's revisions: who made each, when and why."""
    history = items(f"/submissions/{segment(id)}/revisions")
    shown = history if as_json else (each | {"made_by": _maker(each["made_by"])} for each in history)
    print_list(shown, as_json, "revision completed submitted_at modified_at modified_by made_by comment", "")


def _maker(made_by: dict[str, Any]) -> str | None:
    for kind in ("token", "source"):
        if made_by[kind]:
            return f"{kind} {made_by[kind]['name'] or '(removed)'}"
    return "formrelay itself" if made_by["server"] else made_by["member"]


@app.command()
def payload(
    id: _Id,
    format: Format = None,
    data: Data = None,
    version: Version = None,
    rbr_link: RbrLink = None,
    revision: _Revision = None,
    as_json: AsJson = False,
) -> None:
    """Print a submission as a sender would get it."""
    query = {"format": format, "data": data, "version": version, "rbr_link": rbr_link, "revision": revision}
    print_document(_download(id, "payload", query), as_json)


@app.command()
def original(id: _Id, revision: _Revision = None, as_json: AsJson = False) -> None:
    """Print the original record that a field tool sent."""
    print_document(_download(id, "original", {"revision": revision}), as_json)


@app.command("files")
def list_other_files(id: _Id, as_json: AsJson = False) -> None:
    """List the files that came with a field tool's record but are not answers."""
    print_list(items(f"/submissions/{segment(id)}/original/files"), as_json, "name type size url", "No such files.")


@app.command("report")
def save_report(
    id: _Id,
    file: Annotated[Path, argument("FILE", "Where to save the PDF.")],
    revision: _Revision = None,
    as_json: AsJson = False,
) -> None:
    """Save the report by respondent as a PDF."""
    size = file.write_bytes(_download(id, "report.pdf", {"revision": revision}))
    report({"file": str(file), "size": size}, as_json, f"Saved {file}.")


def _send(method: str, path: str, document: dict[str, Any], typed: TypedAnswers) -> Any:
    if not typed.attached:
        return call(method, path, json=document)
    return call(method, path, fields={"submission": exact_json.encode(document).decode()}, files=typed.parts)


def _download(id: str, what: str, query: dict[str, Any]) -> bytes:
    with Client() as client, progress("Waiting for the server"):
        return client.request("GET", f"/submissions/{segment(id)}/{what}", query=query).content
