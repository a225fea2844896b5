"""`formrelay demo`: runs the demo and prints its progress."""

import logging
from typing import TYPE_CHECKING, Annotated, Any

from formrelay.base import logs
from formrelay.cli.event_loop import run, stop_signal
from formrelay.cli.flags import flag, switch
from formrelay.cli.output import AsJson, print_json, say

if TYPE_CHECKING:
    from formrelay.demo.environment import Environment, LineKind

_COLOURS = {"sent": "cyan", "taken": "green", "refused": "red", "waiting": "yellow"}


def demo(
    exit: Annotated[bool, switch("--exit", "End after the scenario, and do not keep running for the console.")] = False,
    port: Annotated[
        int, flag("The server's port. Default: a free one.", "n", min=0, max=65535, show_default=False)
    ] = 0,
    as_json: AsJson = False,
) -> None:
    """Watch real deliveries, a retry and an edit, on temporary data."""
    logs.configure("text")
    # The scenario reports the failures that it causes, so only what nobody expected is logged.
    logging.getLogger().handlers[0].addFilter(lambda record: bool(record.exc_info))
    run(_until_stopped(exit, port, as_json))


async def _until_stopped(exit: bool, port: int, as_json: bool) -> None:
    import asyncio

    stopping = asyncio.ensure_future(stop_signal().wait())
    from formrelay.demo import sample_data, scenario
    from formrelay.demo.environment import start_environment

    async def run_demo(environment: "Environment") -> dict[str, Any]:
        summary: dict[str, Any] = {"arrivals": await scenario.run(environment)}
        if exit:
            return summary
        await sample_data.add(environment)
        return summary | {
            "url": environment.url,
            "token": environment.owner.token,
            "signin_url": environment.owner.signin_url,
        }

    async with start_environment(port, (lambda kind, text: None) if as_json else _print_line) as environment:
        running = asyncio.create_task(run_demo(environment))
        await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
        if finished := not running.cancel():
            if as_json:
                print_json(running.result(), indent=0)
            else:
                _print_next_steps(running.result())
            if not exit:
                await stopping
    if not finished:
        raise KeyboardInterrupt


def _print_line(kind: "LineKind", text: str) -> None:
    if kind == "heading":
        say(f"\n{text}", bold=True)
    else:
        say(f"  {text}", _COLOURS.get(kind))


def _print_next_steps(summary: dict[str, Any]) -> None:
    if "signin_url" not in summary:
        say("\nWithout --exit the demo keeps running, so that you can explore the console.")
        return
    say("\nOpen the console, and choose a password:", bold=True)
    say(f"  {summary['signin_url']}")
    say("\nOr, in another terminal:", bold=True)
    say(f"  export FORMRELAY_URL={summary['url']} FORMRELAY_TOKEN={summary['token']}")
    say("  formrelay queue list")
    say("\nWhatever reaches the receiver is shown here. Ctrl-C ends the demo and erases its data.\n")
