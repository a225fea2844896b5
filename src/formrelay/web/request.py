"""A request, with what every route needs of it."""

from typing import Any
from urllib.parse import unquote

from litestar import Request

from formrelay.app.access import Caller
from formrelay.app.relay import Relay


class RelayRequest(Request[Caller, None, Any]):
    @property
    def relay(self) -> Relay:
        relay: Relay = self.app.state["relay"]
        return relay

    @property
    def caller(self) -> Caller:
        """Set by the guard of the route's router."""
        return self.user

    def path_text(self, name: str) -> str:
        """A path parameter that holds a user's key. `routing_path` left its slashes and percent signs encoded."""
        return unquote(self.path_params[name])


def routing_path(raw_path: bytes) -> str:
    """The decoded path, but for what would let a key that holds a slash be taken for two segments."""
    segments = (unquote(segment) for segment in raw_path.split(b"/"))
    return "/".join(segment.replace("%", "%25").replace("/", "%2F") for segment in segments)
