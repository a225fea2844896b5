"""The request class of every route, which gives the application and the caller."""

from typing import Any
from urllib.parse import unquote

from litestar import Request

from formrelay.app.access import Caller
from formrelay.app.relay import Relay


class RelayRequest(Request[Caller, None, Any]):
    @property
    def relay(self) -> Relay:
        relay: Relay = self.scope["state"]["relay"]
        return relay

    @property
    def caller(self) -> Caller:
        """The caller who sent the request, as set by the route's authentication."""
        return self.user

    def path_text(self, name: str) -> str:
        """Decodes a path parameter that holds a user's key.

        `routing_path` left its slashes and percent signs encoded.
        """
        return unquote(self.path_params[name])


def routing_path(raw_path: bytes) -> str:
    """Decodes a request's path for routing, except that encoded slashes and percent signs stay inside their segment."""
    segments = (unquote(segment) for segment in raw_path.split(b"/"))
    return "/".join(segment.replace("%", "%25").replace("/", "%2F") for segment in segments)
