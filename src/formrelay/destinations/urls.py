"""A destination's URL: checking it, its normal spelling, and what is sent."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import SplitResult, quote, unquote, urlsplit

from formrelay.base.errors import BadContent, quoted, suggestion
from formrelay.forms.answers import Revision

_PLACEHOLDERS = ("RespondentID", "SurveyID", "SubmissionID")
_BRACES = re.compile(r"\{([^{}]*)\}")
_HOST_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*\.?")
_LONE_PERCENT = re.compile(r"%(?![0-9a-fA-F]{2})")
_LONGEST = 8000


class TypedUrl(NamedTuple):
    url: str  # as it was written, less the credentials
    username: str | None
    password: str | None


def scheme_of(url: str) -> str:
    return url.partition(":")[0].lower()


def read_url(text: str) -> TypedUrl:
    """Check a URL that names a server. No message repeats it, since it may hold a password."""
    if len(text) > _LONGEST:
        raise BadContent(f"url: it is longer than {_LONGEST:,} characters.")
    if re.search(r"[\x00-\x1f\x7f]", text):
        raise BadContent("url: it holds a line break or another control character.")
    try:
        parts = urlsplit(text)
        _origin(parts, None)
    except ValueError:
        raise BadContent(
            "url: its host or port is not valid. Write it like https://example.org:8443/hook. Only path and query "
            "take placeholders, and / ? # in a password are written %2F %3F %23."
        ) from None
    if "#" in text:
        raise BadContent('url: what follows "#" would never be sent. Remove it, or write the "#" as %23.')
    for name in _BRACES.findall(text):
        if name not in _PLACEHOLDERS:
            raise BadContent(f"url: there is no placeholder {quoted(name)}.{suggestion(name, _PLACEHOLDERS)}")
    if parts.username is None:
        return TypedUrl(text, None, None)
    bare = text.replace(parts.netloc, parts.netloc.rpartition("@")[2], 1)
    return TypedUrl(bare, unquote(parts.username), unquote(parts.password or ""))


@lru_cache(4096)
def normal_url(url: str, default_port: int) -> str:
    """The same text for all spellings of one URL."""
    parts = urlsplit(url)
    return _origin(parts, default_port) + (parts.path or "/") + (f"?{parts.query}" if parts.query else "")


@lru_cache(4096)
def host_of(url: str) -> str:
    """All that a log may say of a URL. Of one that names no server, that is its scheme."""
    return urlsplit(url).netloc or scheme_of(url)


def wire_url(url: str, revision: Revision) -> str:
    """A `normal_url` as it is sent: its placeholders are filled, and what was typed raw is percent-encoded."""
    if "{" in url:
        values = (revision.respondent_id, revision.form_id, revision.submission_id)
        for name, value in zip(_PLACEHOLDERS, values, strict=True):
            url = url.replace(f"{{{name}}}", str(value))
    return quote(_LONE_PERCENT.sub("%25", url), safe="%/:?@!$&'()*+,;=[]")


def _origin(parts: SplitResult, default_port: int | None) -> str:
    host = parts.hostname or ""
    if ":" in host:
        host = f"[{host}]"
    elif not _HOST_NAME.fullmatch(host := host.encode("idna").decode()):
        raise ValueError("no host name")
    if parts.port == 0:
        raise ValueError("no port")
    port = "" if parts.port in (None, default_port) else f":{parts.port}"
    return f"{parts.scheme}://{host}{port}"
