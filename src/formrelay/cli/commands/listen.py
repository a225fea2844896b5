"""`formrelay listen`: a local receiver that prints each request."""

from typing import TYPE_CHECKING, Annotated

from formrelay.base.clock import Clock, iso
from formrelay.cli.event_loop import run, stop_signal
from formrelay.cli.flags import flag
from formrelay.cli.output import AsJson, indented, note, one_line, print_json, say

if TYPE_CHECKING:
    from formrelay.demo.receiver import ReceivedRequest

_UNAUTHORIZED = 401
_VERDICTS = {True: ", signature verified", False: ", WRONG SIGNATURE", None: ""}


def listen(
    port: Annotated[
        int, flag("The port to listen on; 0 picks a free one.", "n", min=0, max=65535, envvar="FORMRELAY_LISTEN_PORT")
    ] = 9000,
    secret: Annotated[
        str | None,
        flag("The destination's signing secret. What it did not sign gets 401.", envvar="FORMRELAY_LISTEN_SECRET"),
    ] = None,
    status: Annotated[
        int, flag("The status to answer with.", "n", min=200, max=599, envvar="FORMRELAY_LISTEN_STATUS")
    ] = 200,
    as_json: AsJson = False,
) -> None:
    """Run a receiver on this machine that prints what arrives."""
    run(_listen(port, secret, status, as_json))


async def _listen(port: int, secret: str | None, status: int, as_json: bool) -> None:
    stop, unprintable = stop_signal(), []
    from formrelay.demo.receiver import receiving, signature_check

    is_signed = None if secret is None else signature_check(secret)

    async def answer(request: "ReceivedRequest") -> tuple[int, str]:
        verified = is_signed(request) if is_signed else None
        reply = _UNAUTHORIZED if verified is False else status
        try:
            (_print_line if as_json else _print_request)(request, verified, reply)
        except OSError as error:
            # Nobody saw it, so it must not count as delivered.
            unprintable.append(error)
            stop.set()
            return 503, "formrelay listen is stopping"
        return reply, "The signature does not match --secret." if verified is False else ""

    async with receiving(port, answer) as url:
        note(f"Listening on {url}\nSend to it: formrelay destination add FORM {url} (serve needs --allow localhost)")
        await stop.wait()
    if unprintable:
        raise unprintable[0]


def _print_request(request: "ReceivedRequest", verified: bool | None, reply: int) -> None:
    line = f"{iso(Clock().now())} {request.method} {request.target}: answered {reply}{_VERDICTS[verified]}"
    say(line, "green" if reply < 300 else "red", bold=True)
    for name, value in request.headers.items():
        if name in ("webhook-id", "formrelay-test"):
            say(one_line(f"{name}: {value}"))
    say(indented(request.body) + "\n" if request.body else "")


def _print_line(request: "ReceivedRequest", verified: bool | None, reply: int) -> None:
    head = {"method": request.method, "target": request.target, "headers": request.headers}
    body = request.body.decode(errors="replace")
    print_json({"time": iso(Clock().now()), **head, "body": body, "verified": verified, "status": reply}, indent=0)
