"""`formrelay demo`."""

import logging
from typing import TYPE_CHECKING, Annotated, Any

from formrelay.base import logs
from formrelay.cli.flags import flag, switch
from formrelay.cli.output import AsJson, print_json, say
from formrelay.cli.running import run, stop_signal

if TYPE_CHECKING:
    from formrelay.demo.stage import Stage, Tone

_COLOURS = {"sent": "cyan", "taken": "green", "refused": "red", "waiting": "yellow"}


def demo(
    exit: Annotated[bool, switch("--exit", "End after the story, and do not stay up for the console.")] = False,
    port: Annotated[
        int, flag("The server's port. Default: a free one.", "n", min=0, max=65535, show_default=False)
    ] = 0,
    as_json: AsJson = False,
) -> None:
    """Watch real deliveries, a retry and an edit, on scratch data."""
    logs.configure("text")
    # The story tells of the failures that it stages, so only what nobody expected is logged.
    logging.getLogger().handlers[0].addFilter(lambda record: bool(record.exc_info))
    run(_until_stopped(exit, port, as_json))


async def _until_stopped(exit: bool, port: int, as_json: bool) -> None:
    import asyncio

    stopping = asyncio.ensure_future(stop_signal().wait())
    from formrelay.demo import scenery, story
    from formrelay.demo.stage import set_stage

    async def play(stage: "Stage") -> dict[str, Any]:
        summary: dict[str, Any] = {"arrivals": await story.tell(stage)}
        if exit:
            return summary
        await scenery.build(stage)
        return summary | {"url": stage.url, "token": stage.owner.token, "signin_url": stage.owner.signin_url}

    async with set_stage(port, (lambda tone, text: None) if as_json else _tell) as stage:
        playing = asyncio.create_task(play(stage))
        await asyncio.wait([playing, stopping], return_when=asyncio.FIRST_COMPLETED)
        if played := not playing.cancel():
            if as_json:
                print_json(playing.result(), indent=0)
            else:
                _invite(playing.result())
            if not exit:
                await stopping
    if not played:
        raise KeyboardInterrupt


def _tell(tone: "Tone", text: str) -> None:
    if tone == "heading":
        say(f"\n{text}", bold=True)
    else:
        say(f"  {text}", _COLOURS.get(tone))


def _invite(summary: dict[str, Any]) -> None:
    if "signin_url" not in summary:
        say("\nWithout --exit the demo stays up, with a console to look around in.")
        return
    say("\nOpen the console, and choose a password:", bold=True)
    say(f"  {summary['signin_url']}")
    say("\nOr, in another terminal:", bold=True)
    say(f"  export FORMRELAY_URL={summary['url']} FORMRELAY_TOKEN={summary['token']}")
    say("  formrelay queue list")
    say("\nWhatever reaches the receiver shows up here. Ctrl-C ends the demo and erases its data.\n")
