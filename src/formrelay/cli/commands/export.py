"""`formrelay export`: saves a form's submissions as a workbook, a zip file or CSV."""

import tempfile
import zipfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from formrelay.base.errors import BadContent, Unavailable, quoted
from formrelay.cli.client import Client, segment
from formrelay.cli.commands.form import FormName
from formrelay.cli.flags import argument, flag
from formrelay.cli.output import AsJson, progress, report

Format = StrEnum("Format", ["xlsx", "zip", "csv"])
Since = Annotated[str | None, flag("Only those submitted from this date or time (ISO 8601; default zone UTC).", "time")]
Until = Annotated[str | None, flag("Only those submitted before this date or time.", "time")]


def export(
    form: FormName,
    file: Annotated[Path, argument("FILE", "Where to save it. Its ending chooses the format: .xlsx, .zip or .csv.")],
    format: Annotated[Format | None, flag("The format, if the file has another ending.", "xlsx|zip|csv")] = None,
    when: Annotated[str | None, flag("Only those that match this condition.", "condition")] = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """Save a form's submissions as a workbook, as a zip file with their files too, or as CSV."""
    chosen = format or file.suffix[1:].lower()
    if chosen not in Format.__members__:
        raise BadContent(f"{quoted(file.name)} does not end in .xlsx, .zip or .csv. Rename it, or give --format.")
    if not file.parent.is_dir():
        raise BadContent(f"There is no folder {quoted(str(file.parent))}. Make it first.")
    if file.exists() and not file.is_file():
        raise BadContent(f"{quoted(str(file))} is not a regular file. Give the name of a file to save.")
    query = {"format": str(chosen), "when": when, "since": since, "until": until}
    # The file gets its name only when it is whole, so a broken download neither passes for one nor replaces one.
    with tempfile.TemporaryDirectory(prefix=".formrelay-", dir=file.parent) as folder:
        partial = Path(folder) / "export.part"
        with Client() as client, partial.open("wb") as out, progress("Exporting"):
            out.writelines(client.download(f"/forms/{segment(form)}/export", query))
        if chosen != "csv" and not zipfile.is_zipfile(partial):  # a proxy can hide a break
            raise Unavailable("The download ended early. Nothing was saved.")
        partial.replace(file)
    report({"file": str(file), "size": file.stat().st_size}, as_json, f"Saved {file}.")
