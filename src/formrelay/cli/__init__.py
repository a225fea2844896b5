"""The command line: its commands, the API client that they use, and the importing of files.

Rules about forms and deliveries do not belong here, but in `app` and below. A command's module is imported only when it
runs, and imports slow libraries later still. A command fails by raising a `FormrelayError`, which becomes one line on
standard error. It prints through `output`, and reaches a server through `client`.
"""

import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from formrelay.base.errors import quoted, suggestion
from formrelay.cli.output import failures_as_messages

# Each command's module and its name there: a function, or a `Typer` that holds a group.
_COMMANDS = {
    "demo": "demo:demo",
    "preview": "preview:preview",
    "listen": "listen:listen",
    "serve": "serve:serve",
    "owner": "owner:app",
    "status": "status:status",
    "backup": "backup:backup",
    "restore": "backup:restore",
    "form": "form:app",
    "model": "model:app",
    "destination": "destination:app",
    "submit": "submit:submit",
    "export": "export:export",
    "pull": "pull:app",
    "source": "source:app",
    "setup": "setup:app",
    "submission": "submission:app",
    "queue": "queue:app",
    "delivery": "delivery:app",
    "alert": "alert:app",
    "token": "token:app",
    "member": "member:app",
    "activity": "activity:activity",
}


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _COMMANDS:
            return None
        module, name = _COMMANDS[cmd_name].split(":")
        found = getattr(import_module(f"formrelay.cli.commands.{module}"), name)
        parent = typer.Typer(rich_markup_mode=None)
        if isinstance(found, typer.Typer):
            parent.add_typer(found, name=cmd_name, no_args_is_help=True)
        else:
            parent.command(cmd_name)(found)
        return typer.main.get_group(parent).commands[cmd_name]

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in _COMMANDS:
            ctx.fail(f"There is no command {quoted(args[0])}.{suggestion(args[0], _COMMANDS)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with failures_as_messages():
            return super().invoke(ctx)


# Help is plain text: Rich would take longer to load than most commands take to run.
app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("formrelay", version("formrelay"))
        raise typer.Exit


@app.callback()
def _formrelay(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Receives form and survey responses, and delivers each to the systems that should get it.

    New here? Run `formrelay demo`. Commands that talk to a server read FORMRELAY_URL and FORMRELAY_TOKEN.
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="formrelay")
