"""`formrelay preview`."""

import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from formrelay.base.errors import BadContent, quoted, suggestion
from formrelay.base.limits import Limits
from formrelay.cli.client import given
from formrelay.cli.commands.form import Language
from formrelay.cli.destination_flags import Data, Format, Only, RbrLink, Version, When
from formrelay.cli.flags import argument, flag, listed, pair
from formrelay.cli.output import AsJson, failures_as_messages, note, print_document, progress
from formrelay.payloads.options import read_payload_options

NO_MATCH, BAD_INPUT = 1, 2


def preview(
    form: Annotated[Path, argument("FORM", "A form file of any kind.")],
    submission: Annotated[Path, argument("SUBMISSION", "One file of any kind that `formrelay submit` takes.")],
    when: When = None,
    format: Format = None,
    data: Data = None,
    version: Version = None,
    only: Only = None,
    rbr_link: RbrLink = None,
    model: Annotated[list[str] | None, flag("A data model. Repeatable; numbered in order.", "key=file")] = None,
    model_id: Annotated[list[str] | None, flag("A data model's column of ids.", "key=column")] = None,
    model_name: Annotated[list[str] | None, flag("How a data model names its objects.", "key=pattern")] = None,
    media: Annotated[list[Path] | None, flag("A file that the form needs. Repeatable.", "path")] = None,
    language: Language = None,
    source: Annotated[
        Literal["kobo", "surveyjs"] | None, typer.Option("--from", help="The tool that wrote the JSON.")
    ] = None,
    encoding: Annotated[str | None, flag("The encoding of CSV files that are not UTF-8.", "name")] = None,
    date_order: Annotated[str | None, flag("How a table writes dates such as 03/04/2026.", "dmy|mdy")] = None,
    decimal_mark: Annotated[str | None, flag("The mark before the decimals in a table.", "point|comma")] = None,
    as_json: AsJson = False,
) -> None:
    """Print what a receiver would get, with no server.

    Each record gives one payload. The status is 1 if none matches --when, and 2 on bad input.
    """
    from formrelay.cli.importing.inputs import InputReader
    from formrelay.cli.importing.preview import ModelFile, Preview, load_form, load_models

    with failures_as_messages(BAD_INPUT), tempfile.TemporaryFile() as payloads:
        options = {"format": format, "data": data, "version": version, "only": listed(only), "rbr_link": rbr_link}
        ids = dict(pair(text, "--model-id", "KEY=COLUMN") for text in model_id or ())
        names = dict(pair(text, "--model-name", "KEY=PATTERN") for text in model_name or ())
        files = dict(pair(text, "--model", "KEY=FILE") for text in model or ())
        for key in (ids.keys() | names.keys()) - files.keys():
            raise BadContent(f"No --model is called {quoted(key)}.{suggestion(key, files)}")
        with progress("Reading"):
            models = load_models(
                {key: ModelFile(Path(file).expanduser(), ids.get(key), names.get(key)) for key, file in files.items()},
                encoding,
            )
            loaded = load_form(form, media or (), language, models)
            previewing = Preview(loaded, models, when or "", read_payload_options(given(options)))
            count = matching = 0
            # All are read first, so that bad input prints no payload at all.
            with closing(InputReader(loaded, Limits(), source, encoding, date_order, decimal_mark)) as reader:
                for revision in previewing.read(reader, submission):
                    count += 1
                    if previewing.matches(revision):
                        matching += 1
                        payload = previewing.payload(revision) + b"\n"
                        payloads.write(b"%d\n%b" % (len(payload), payload))
        payloads.seek(0)
        while size := payloads.readline():
            print_document(payloads.read(int(size)), as_json)
    for findings in reader.findings.values():
        for sentence in findings.sentences():
            note(sentence)
    if count > 1 and (when or sys.stderr.isatty()):
        note(f"{matching:,} of {count:,} records would be sent.")
    elif not matching:
        note("The condition is false for this submission, so nothing would be sent.")
    if not matching:
        raise typer.Exit(NO_MATCH)
