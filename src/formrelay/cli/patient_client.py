"""A client for long imports, which waits when the server asks for that."""

import time
from itertools import count
from typing import TYPE_CHECKING, Any

from formrelay.base.errors import FormrelayError, Unavailable
from formrelay.cli.client import Client
from formrelay.cli.output import note

if TYPE_CHECKING:
    import httpx

_MOST_WAITS = 12
_LONGEST_WAIT_SECONDS = 3600


def wait_asked_for(reply: "httpx.Response") -> int | None:
    seconds = reply.headers.get("retry-after", "").strip()
    return min(int(seconds), _LONGEST_WAIT_SECONDS) if seconds.isdecimal() and len(seconds) < 10 else None


class _NotNow(Unavailable):
    """The server says that it took nothing. After a broken connection nobody knows, so that is never repeated."""

    seconds: int | None


class PatientClient(Client):
    def request(self, method: str, path: str, **arguments: Any) -> "httpx.Response":
        for waits in count():
            try:
                return super().request(method, path, **arguments)
            except _NotNow as error:
                if waits == _MOST_WAITS:
                    raise
                seconds = min(2**waits, 30) if error.seconds is None else error.seconds
                note(f"{error} Trying again in {seconds} s.")
                time.sleep(seconds)
        raise AssertionError

    def _refusal(self, reply: "httpx.Response") -> FormrelayError:
        refusal = super()._refusal(reply)
        if reply.status_code not in (429, 503):
            return refusal
        not_now = _NotNow(str(refusal))
        not_now.seconds = wait_asked_for(reply)
        return not_now
