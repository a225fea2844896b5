"""The files in a result: held in a `data:` URL, or kept elsewhere behind a link."""

import base64
import mimetypes
import re
from contextlib import suppress
from itertools import chain
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

from formrelay.formats.surveyjs.values import as_text, is_empty
from formrelay.forms.answers import File
from formrelay.forms.uploads import InlineFile, Upload, decode_base64

_DATA_URL = re.compile(r"data:([^,;]*)((?:;[^,]*)?),(.*)", re.IGNORECASE | re.DOTALL)
# No scheme but these two, since people will click the link. What has none is a path or an id on the page's own server.
_LINK = re.compile(r"https?://.*|[^:]*", re.IGNORECASE)
_MEMBERS = ("name", "type", "content")


def read_file(item: Any, default_name: str) -> tuple[File, Upload | None, Any]:
    """Read one file of a result. Returns the answer, the content to store, and the item's other members."""
    members = item if isinstance(item, dict) else {"content": item}
    name, content_type = _text(members.get("name")), _text(members.get("type"))
    rest = {key: value for key, value in members.items() if key not in _MEMBERS}

    def named(url: re.Match[str]) -> tuple[str, str]:
        found_type = content_type or url[1] or "application/octet-stream"
        return name or default_name + (mimetypes.guess_extension(found_type) or ""), found_type

    if isinstance(on_disk := members.get("content"), InlineFile):
        pieces = on_disk.pieces()
        if (url := _DATA_URL.fullmatch(next(pieces))) and url[2].lower().endswith(";base64"):
            with suppress(ValueError):  # untidy base64 is read whole, below
                upload = on_disk.keep(*named(url), decode_base64(chain([url[3]], pieces)))
                return upload.as_answer(), upload, rest
    content = _text(members.get("content")).strip()
    if (url := _DATA_URL.fullmatch(content)) and (data := _decode(url[2], url[3])) is not None:
        upload = Upload.of(*named(url), data)
        return upload.as_answer(), upload, rest
    is_link = bool(content and _LINK.fullmatch(content))
    if is_link and not name:
        name = unquote(re.split(r"[?#]", content)[0].rpartition("/")[2]).strip()
    file = File(name=name or default_name, type=content_type or None, size=None)
    if is_link:
        file["url"] = content
    elif content:
        rest["content"] = content
    return file, None, rest


def _text(value: Any) -> str:
    return "" if is_empty(value) else as_text(value)


def _decode(parameters: str, body: str) -> bytes | None:
    data = unquote_to_bytes(body)
    if not parameters.lower().endswith(";base64"):
        return data
    data = b"".join(data.split()).rstrip(b"=")
    try:
        return base64.b64decode(data + b"=" * (-len(data) % 4), altchars=b"-_", validate=True)
    except ValueError:
        return None
