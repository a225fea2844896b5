"""`formrelay form`: publishes, shows and removes forms."""

import shlex
import sys
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any
from urllib.parse import unquote

import typer

from formrelay.base.errors import Conflict, NotFound
from formrelay.base.intervals import read_interval
from formrelay.base.plurals import counted
from formrelay.cli.client import Client, call, items, segment
from formrelay.cli.flags import argument, flag, switch
from formrelay.cli.form_changes import print_changes, warnings
from formrelay.cli.output import AsJson, print_item, print_json, print_list, print_rows, progress, report, say

app = typer.Typer(help="Publish and read forms.")

FormName = Annotated[str, argument("FORM", "The form's key or SurveyID.")]
Language = Annotated[str | None, flag("The language of the texts, for a form that has several.", "name")]
_File = Annotated[Path, argument("FILE", "An XLSForm, an XForm, or the JSON of a formrelay, Kobo or SurveyJS form.")]
_Media = Annotated[list[Path] | None, argument("[MEDIA]...", "Files that the form needs, such as choice lists.")]
_Renamed = Annotated[list[str] | None, flag("A question that is the same one under a new name. Repeatable.", "old=new")]
_Confirm = Annotated[bool, switch("--confirm", "Publish even if the version drops something that is in use.")]
_DryRun = Annotated[bool, switch("--dry-run", "Show what would change, and publish nothing.")]
_MOST_OPTIONS_SHOWN = 8


@app.command()
def add(
    file: _File,
    media: _Media = None,
    key: Annotated[str | None, flag("The form's key. Default: its own id, or the file's name.", "key")] = None,
    language: Language = None,
    renamed: _Renamed = None,
    confirm: _Confirm = False,
    dry_run: _DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Publish a form, or a new version of one whose key is known."""
    files = [("file", path) for path in (file, *(media or ()))]
    query = {"key": key, "language": language, "renamed": renamed}
    with Client() as client:
        if dry_run or (sys.stdin.isatty() and not confirm and not as_json):
            with progress(f"Reading {file.name}"):
                changes = client.decode(client.request("POST", "/forms", query=query | {"dry_run": True}, files=files))
            if dry_run:
                (print_json if as_json else print_changes)(changes)
                return
            if changes["shares_no_question"] or changes["needs_confirmation"]:
                print_changes(changes)
                confirm = typer.confirm("Publish it anyway?", abort=True, err=True)
        with progress(f"Publishing {file.name}"):
            reply = client.request("POST", "/forms", query=query | {"confirm": confirm}, files=files)
            form = client.decode(reply)
    size = counted(len(list(_in_reading_order(form["questions"]))), "question")
    if reply.status_code == 201:
        hint = f"Next, say where its submissions go: formrelay destination add {shlex.quote(form['key'])} URL"
        outcome = f"Published {form['key']} as form {form['id']}, with {size}."
    else:
        outcome, hint = f"{form['key']} (form {form['id']}) is at version {form['version']}, with {size}.", ""
    report(form, as_json, "\n".join([outcome, *warnings(form)]), hint)


@app.command()
def edit(
    form: FormName,
    file: _File,
    media: _Media = None,
    language: Language = None,
    renamed: _Renamed = None,
    confirm: _Confirm = False,
    dry_run: _DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Publish a file as a form's next version, whatever id the file has."""
    add(file, media, call("GET", f"/forms/{segment(form)}")["key"], language, renamed, confirm, dry_run, as_json)


@app.command()
def label(
    form: FormName,
    pattern: Annotated[str, argument("PATTERN", "Such as '{village}: {name}'. An empty one removes your label.")],
    as_json: AsJson = False,
) -> None:
    """Set the label that names each submission from now on."""
    shown = call("PATCH", f"/forms/{segment(form)}", json={"label": pattern})
    used = shown["label"] or shown["instance_name"]
    labelled = f"has the label {used}" if used else "has no label"
    report(shown, as_json, f"Version {shown['version']} of {shown['key']} {labelled}. Earlier versions keep theirs.")


@app.command()
def expect(
    form: FormName,
    every: Annotated[str, argument("INTERVAL", "Such as 12h or 3d, or off.")],
    as_json: AsJson = False,
) -> None:
    """Raise an alert when no submission has arrived for this long."""
    seconds = None if every.strip().lower() == "off" else read_interval(every, "INTERVAL")
    shown = call("PATCH", f"/forms/{segment(form)}", json={"expect_every": seconds})
    told = f"You are told when nothing arrives for {every}" if seconds else "You are not told when nothing arrives"
    report(shown, as_json, f"{shown['key']}: {told}.")


@app.command("list")
def list_forms(as_json: AsJson = False) -> None:
    """List the forms."""
    print_list(items("/forms"), as_json, "id key version name", "No forms yet. Publish one: formrelay form add FILE")


@app.command()
def show(
    form: FormName,
    version: Annotated[int | None, flag("An earlier version.", "n")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a form's questions, with the names that conditions use for them."""
    shown = call("GET", f"/forms/{segment(form)}", query={"version": version})
    apart = ("questions", "phone_problems", "missing_media")
    print_item({name: value for name, value in shown.items() if as_json or name not in apart}, as_json)
    if not as_json:
        for line in warnings(shown):
            say(line)
        rows = [
            (f"Q{position}", "  " * depth + question["key"], question["type"], question.get("text"), _parts(question))
            for position, (depth, question) in enumerate(_in_reading_order(shown["questions"]), 1)
        ]
        say()
        print_rows([("POSITION", "KEY", "TYPE", "TEXT", "OPTIONS"), *rows], heading=True)


@app.command()
def versions(form: FormName, as_json: AsJson = False) -> None:
    """List a form's versions."""
    print_list(
        items(f"/forms/{segment(form)}/versions"),
        as_json,
        "version source_version served_version created_at media missing_media",
        "",
    )


@app.command()
def download(
    form: FormName,
    folder: Annotated[Path, argument("[FOLDER]", "Where to write. Default: the current folder.")] = Path(),
    version: Annotated[int | None, flag("An earlier version.", "n")] = None,
    as_json: AsJson = False,
) -> None:
    """Save the file that a version was published from, and its media."""
    listed = {int(each["version"]): each for each in items(f"/forms/{segment(form)}/versions")}
    number = max(listed) if version is None else version
    if number not in listed:
        raise NotFound(f"The form has no version {number}. Its newest is {max(listed)}.")
    saved = []
    folder.mkdir(parents=True, exist_ok=True)
    with Client() as client:
        for medium in (None, *listed[number]["media"]):
            reply = client.request("GET", f"/forms/{segment(form)}/versions/{number}/file", query={"media": medium})
            name = unquote(reply.headers["content-disposition"].rpartition("''")[2])
            path = folder / PureWindowsPath(name).name
            if path.exists() and path.read_bytes() != reply.content:
                raise Conflict(f"{path} exists, with other content. Name another folder.")
            path.write_bytes(reply.content)
            saved.append(str(path))
    report({"version": number, "files": saved}, as_json, f"Saved version {number}: {', '.join(saved)}")


@app.command()
def remove(
    form: FormName,
    erase: Annotated[bool, switch("--erase", "Erase its submissions too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove a form and its destinations."""
    report(call("DELETE", f"/forms/{segment(form)}", query={"erase": erase}), as_json, f"Removed the form {form}.")


def _in_reading_order(questions: list[Any], depth: int = 0) -> Iterator[tuple[int, Any]]:
    for question in questions:
        yield depth, question
        yield from _in_reading_order(question.get("questions", []), depth + 1)


def _parts(question: Any) -> str:
    def keys(parts: list[Any]) -> str:
        more = len(parts) - _MOST_OPTIONS_SHOWN
        return ", ".join(part["key"] for part in parts[:_MOST_OPTIONS_SHOWN]) + f" and {more:,} more" * (more > 0)

    return " × ".join(keys(question[kind]) for kind in ("options", "columns") if question.get(kind))
