"""`formrelay setup`: writes the set-up to a folder, and applies such a folder."""

import io
import os
import tomllib
from pathlib import Path
from typing import Annotated
from urllib.parse import quote
from zipfile import ZipFile

import msgspec
import typer

from formrelay.app.setup.document import FILE_NAME, read_setup
from formrelay.app.setup.folder import read_folder
from formrelay.app.setup.steps import Change
from formrelay.app.setup.variables import filled
from formrelay.base import exact_json
from formrelay.base.errors import BadContent, Conflict, quoted
from formrelay.base.plurals import counted
from formrelay.cli.client import Client, Part, call
from formrelay.cli.flags import argument, switch
from formrelay.cli.output import AsJson, note, print_json, progress, report, say

app = typer.Typer(help="Keep forms, data models, destinations and sources as files, and apply them to a server.")

_Folder = Annotated[Path, argument("FOLDER", f"The folder of {FILE_NAME}.")]


@app.command()
def export(folder: _Folder, as_json: AsJson = False) -> None:
    """Write the set-up to a folder, in place of an earlier export. It holds no secrets and no submissions."""
    with Client() as client, progress("Exporting"):
        archive = ZipFile(io.BytesIO(b"".join(client.download("/setup", {}))))
    paths = {name: _inside(folder, name) for name in archive.namelist()}
    if not paths[FILE_NAME].exists():
        for name, path in paths.items():
            if path.exists() and path.read_bytes() != archive.read(name):
                raise Conflict(f"{folder / name} exists, and is not from an export. Name another folder.")
    for name, path in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(archive.read(name))
    setup, variables = read_setup(tomllib.loads(archive.read(FILE_NAME).decode())), dict[str, None]()
    filled([[form.source, form.destinations] for form in setup.forms], {}, variables)
    words = f"Wrote {counted(len(setup.forms), 'form')} and {counted(len(setup.models), 'data model')} to {folder}."
    hint = f"To apply it, set these variables: {', '.join(variables)}" if variables else None
    report({"files": list(paths), "variables": list(variables)}, as_json, words, hint)


@app.command()
def apply(
    folder: _Folder,
    dry_run: Annotated[bool, switch("--dry-run", "Say what would change, and change nothing.")] = False,
    prune: Annotated[bool, switch("--prune", "Remove what the files lack. Submissions are never removed.")] = False,
    as_json: AsJson = False,
) -> None:
    """Add and change what differs from the files. Each ${VARIABLE} is read from the environment."""
    setup = read_folder(lambda name: _existing(folder, name).read_bytes(), os.environ)
    parts: list[Part] = [("setup", (None, exact_json.encode(msgspec.to_builtins(setup)), None))]
    parts += [("file", (quote(path), _existing(folder, path), None)) for path in setup.paths]
    applied = call("POST", "/setup", query={"dry_run": dry_run, "prune": prune}, files=parts)
    if as_json:
        print_json(applied)
    else:
        _print_changes(msgspec.convert(applied["changes"], list[Change]), dry_run)
    if applied["error"]:
        raise Conflict(f"{applied['error']} Only the changes that are listed were made. Fix this, and apply it again.")


def _print_changes(changes: list[Change], dry_run: bool) -> None:
    for change in changes:
        say(change.sentence(dry_run))
        if change.secret:
            say(f"  Its signing secret: {change.secret}")
    if all(change.action == "keep" for change in changes):
        say("Nothing to change.")
    if any(change.secret for change in changes):
        note("Signing secrets are shown only now. Give each to its receiver.")


def _existing(folder: Path, name: str) -> Path:
    if not (path := _inside(folder, name)).is_file():
        raise BadContent(f"There is no file {quoted(name)} in {folder}.")
    return path


def _inside(folder: Path, name: str) -> Path:
    """A set-up may come from somebody else, so neither a path nor a link in it may lead out of its folder."""
    if "\0" in name or not (path := Path(os.path.realpath(folder / name))).is_relative_to(folder.resolve()):
        raise BadContent(f"{quoted(name)} leads out of {folder}. Put the file itself in that folder.")
    return path
