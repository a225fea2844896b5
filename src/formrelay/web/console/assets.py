"""Serves the files in `static/`. An address holds its file's hash, so a browser may cache it forever."""

import hashlib
from functools import cache
from importlib.resources import files

from litestar import Response, get
from litestar.params import FromPath

from formrelay.base.errors import NotFound

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


@cache
def _contents() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in files(__package__).joinpath("static").iterdir()}


@cache
def static(name: str) -> str:
    return f"/static/{name}?v={hashlib.sha256(_contents()[name]).hexdigest()[:12]}"


@get("/static/{name:str}")
async def static_file(name: FromPath[str]) -> Response[bytes]:
    if name not in _contents():
        raise NotFound("There is no such file.")
    headers = {"cache-control": "public, max-age=31536000, immutable"}
    return Response(_contents()[name], media_type=_TYPES[name.rpartition(".")[2]], headers=headers)


ROUTES = [static_file]
