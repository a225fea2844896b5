"""What commands print. Results go to standard output; hints, progress and failures go to standard error.

Whatever passes through here stays text: nothing is read as markup, and no control character reaches a terminal.
"""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import msgspec
import typer

from formrelay.base import exact_json
from formrelay.base.errors import FormrelayError

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

INTERRUPTED = 130

# C0 but for tab and newline, DEL, C1, and the characters that reorder the text around them.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Escapes the control characters in a text, in a way that keeps the meaning of JSON."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def one_line(text: str) -> str:
    return re.sub(r"\r?\n|\t", " ", text)


def say(text: str = "", colour: str | None = None, *, bold: bool | None = None) -> None:
    typer.secho(printable(text), fg=colour, bold=bold)


def note(text: str) -> None:
    """Prints a hint or a warning to standard error."""
    typer.echo(printable(text), err=True)


def print_json(value: Any, *, indent: int = 2) -> None:
    """Prints JSON as UTF-8, whatever the locale. Numbers keep their spelling, and an `indent` of 0 gives one line."""
    typer.echo(printable(msgspec.json.format(exact_json.encode(value), indent=indent).decode()).encode())


def print_document(content: bytes, as_json: bool = False) -> None:
    """Prints a JSON or XML document: its exact bytes to a file or a pipe, and indented, escaped text to a terminal.

    Where JSON is asked for, XML comes inside an object.
    """
    if as_json and not content.lstrip().startswith((b"{", b"[")):
        print_json({"document": content.decode(errors="replace")}, indent=0)
    elif sys.stdout.isatty():
        say(indented(content))
    else:
        typer.echo(content, nl=False)


def indented(content: bytes) -> str:
    """Indents a JSON or XML document for reading. Any other content stays as it is."""
    from lxml import etree

    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.format(content).decode()
    with suppress(etree.XMLSyntaxError):
        root = etree.fromstring(content, etree.XMLParser(resolve_entities=False, remove_blank_text=True))
        return etree.tostring(root, encoding="unicode", pretty_print=True).rstrip("\n")
    return content.decode(errors="replace").rstrip("\n")


def report(result: Any, as_json: bool, words: str, hint: str | None = None) -> None:
    """Prints the outcome of a command: as JSON, or in words with the next step."""
    if as_json:
        print_json(result)
        return
    say(words)
    if hint:
        note(hint)


def as_text(value: Any) -> str:
    match value:
        case None | "" | [] | ():
            return "-"
        case bool():
            return "yes" if value else "no"
        case str():
            return str(value)
        case list() | tuple() if not any(isinstance(item, dict | list) for item in value):
            return ", ".join(map(as_text, value))
        case dict() if not value:
            return "-"
    return msgspec.json.format(exact_json.encode(value), indent=0).decode()


def print_rows(rows: Iterable[Iterable[Any]], *, heading: bool = False) -> None:
    """Prints rows in aligned columns. Each is one whole line, so that ids can be copied and lines searched."""
    from rich.cells import cell_len

    cells = [[printable(one_line(as_text(value))) for value in row] for row in rows]
    widths = [min(max(map(cell_len, column)), 60) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        line = "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        say(line.rstrip(), bold=(heading and number == 0) or None)


def print_list(items: Iterable[Mapping[str, Any]], as_json: bool, columns: str, empty: str) -> None:
    """Prints items as a table of the space-separated `columns`, or as JSON in the shape of the API's lists."""
    names = columns.split()
    with progress("Reading") as advance:
        found = []
        for item in items:
            found.append(item if as_json else [item[name] for name in names])
            advance(1)
    if as_json:
        print_json({"items": found, "next": None})
    elif found:
        print_rows([[name.replace("_", " ").upper() for name in names], *found], heading=True)
    else:
        note(empty)


def print_item(item: Mapping[str, Any], as_json: bool, *, without: str = "") -> None:
    if as_json:
        print_json(item)
    else:
        print_rows((name.replace("_", " "), value) for name, value in item.items() if name != without)


@contextmanager
def progress(doing: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Shows a progress indicator on a terminal. Yields a function that takes how many more items are done.

    It also takes the total, where that is learned late.
    """
    if not sys.stderr.isatty():
        yield lambda *counts: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        label = printable(one_line(doing))
        task, count = bar.add_task(label, total=total), 0

        def advance(done: int, of: int | None = None) -> None:
            nonlocal count, total
            count, total = count + done, of or total
            bar.update(
                task,
                completed=count,
                total=total,
                description=f"{label} {count:,}" + (f" of {total:,}" if total else ""),
            )

        yield advance


@contextmanager
def failures_as_messages(status: int = 1) -> Iterator[None]:
    """Turns an exception into one message and the exit `status`. Typer handles a closed pipe itself, quietly."""
    try:
        yield
    except (BrokenPipeError, EOFError, typer.Exit, typer.Abort, typer.TyperException):
        raise
    except KeyboardInterrupt:
        note("Interrupted.")
        raise typer.Exit(INTERRUPTED) from None
    except FormrelayError as error:
        note(f"Error: {error}")
        raise typer.Exit(status) from None
    except OSError as error:
        place = f"Cannot use {error.filename}: " if error.filename else ""
        note(f"Error: {place}{error.strerror or error}.")
        raise typer.Exit(status) from None
    except UnicodeEncodeError:
        note("Error: An argument or a file name is not valid Unicode. Check that the terminal is set to UTF-8.")
        raise typer.Exit(status) from None
    except Exception as error:
        if os.environ.get("FORMRELAY_TRACEBACK"):
            raise
        # Its message is left out, because it may quote an answer or a secret.
        note(f"Error: formrelay has a bug ({type(error).__name__}). Set FORMRELAY_TRACEBACK=1 to see where.")
        raise typer.Exit(status) from None
