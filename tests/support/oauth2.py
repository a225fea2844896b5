"""A small OAuth2 server on loopback, which knows the client-credentials grant (RFC 6749, 4.4)."""

import base64
import secrets
from urllib.parse import parse_qsl, unquote_plus

from aiohttp import web

from tests.support.receiver import Receiver

CLIENT_ID, CLIENT_SECRET = "field:desk", "s3cret +/&é"


class TokenServer(Receiver):
    """`protected` is a reply for another `Receiver`, which then takes only the tokens in `valid`."""

    def __init__(self, *, takes="basic", expires_in=3600):
        super().__init__()
        self.reply = self.grant
        self.takes, self.expires_in = takes, expires_in
        self.valid = set()
        self.issued = []

    def auth(self, **changes):
        given = {"token_url": self.url + "/token", "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
        return {"oauth2": given | changes}

    def grant(self, request):
        fields = dict(parse_qsl(request.body.decode()))
        if (request.method, request.path, fields.get("grant_type")) != ("POST", "/token", "client_credentials"):
            return web.json_response({"error": "unsupported_grant_type"}, status=400)
        if self.takes == "basic":
            pair = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode()
            client = tuple(map(unquote_plus, pair.split(":")))
        else:
            client = fields.get("client_id"), fields.get("client_secret")
        if client != (CLIENT_ID, CLIENT_SECRET):
            return web.json_response({"error": "invalid_client", "error_description": f"not {client}"}, status=401)
        token = secrets.token_urlsafe(4000)  # as long as a signed token with many claims
        self.issued.append(token)
        self.valid.add(token)
        lifetime = {"expires_in": self.expires_in} if self.expires_in else {}
        return web.json_response({"access_token": token, "token_type": "Bearer", **lifetime})

    def protected(self, request):
        return 200 if request.headers.get("Authorization", "").removeprefix("Bearer ") in self.valid else 401
