"""Writes the reference in docs/command-line.md from the program. Run it with `python -m tests.cli.reference`."""

import inspect
from dataclasses import fields

import typer

from formrelay.base.settings import StorageSettings
from formrelay.cli import app
from tests.support.samples import ROOT

PAGE = ROOT / "docs" / "command-line.md"
MARK = "<!-- All below is generated: python -m tests.cli.reference -->\n"
STORAGE = {field.name for field in fields(StorageSettings)}


def commands(group=None, path=()):
    """Each command that can be run, with the words that lead to it."""
    group = group or typer.main.get_command(app)
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if hasattr(command, "list_commands"):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name), command


def _table(headings, rows):
    def line(cells):
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(headings), "|" + "---|" * len(headings), *map(line, rows)])


def _is_argument(parameter):
    return parameter.param_type_name == "argument"


def _spelling(parameter, context):
    if _is_argument(parameter):
        return f"`{parameter.metavar.strip('[].')}`"
    return f"`{parameter.get_help_record(context)[0]}`"


def _default(parameter):
    return "" if parameter.default is None or parameter.default is False else f"`{parameter.default}`"


def _settings(parameters, context):
    rows = [(_spelling(each, context), f"`{each.envvar}`", _default(each), each.help) for each in parameters]
    return _table(("flag", "variable", "default", "meaning"), rows)


def _meaning(parameter):
    default = f" Default: {_default(parameter)}." if _default(parameter) and parameter.show_default else ""
    return (parameter.help or "") + default + (f" Variable: `{parameter.envvar}`." if parameter.envvar else "")


def _section(path, command, described):
    """`described` holds the first command to have each flag, so that a long list stands once."""
    context = typer.Context(command)
    usage = " ".join(["formrelay", *path, *(each.metavar for each in command.params if _is_argument(each))])
    own = [each for each in command.params if each.name not in {"as_json", *STORAGE}]
    pieces = [f"### {' '.join(path)}", f"`{usage}`", inspect.cleandoc(command.help)]
    if any(each.name in STORAGE for each in command.params):
        pieces.append("It takes the [storage settings](#storage-settings).")
    if path == ("serve",):
        return [*pieces, _settings(own, context)]
    rows = [(_spelling(each, context), _meaning(each)) for each in own]
    repeated = [row for row in rows if (path[0], row) in described]
    if len(repeated) > 10:
        pieces.append(f"It takes the flags of `{described[path[0], repeated[0]]}`, and:")
        rows = [row for row in rows if row not in repeated]
    for row in rows:
        described.setdefault((path[0], row), " ".join(path))
    return pieces + ([_table(("argument or flag", "meaning"), rows)] if rows else [])


def page():
    introduction = PAGE.read_text("utf-8").partition(MARK)[0]
    everything, described = dict(commands()), {}
    serve = everything["serve",]
    storage = _settings([each for each in serve.params if each.name in STORAGE], typer.Context(serve))
    sections = [piece for path, command in everything.items() for piece in _section(path, command, described)]
    return introduction + "\n\n".join([MARK.strip(), "## Storage settings", storage, "## Commands", *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
