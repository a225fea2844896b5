"""The files in a result: held in a `data:` URL, or kept elsewhere behind a link."""

import base64
import mimetypes
import re
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

from formrelay.forms.answers import File
from formrelay.forms.uploads import Upload
from formrelay.sources.surveyjs.values import as_text, is_empty

_DATA_URL = re.compile(r"data:([^,;]*)([^,]*),(.*)", re.IGNORECASE | re.DOTALL)
# No scheme but these two, since people will click the link. What has none is a path or an id on the page's own server.
_LINK = re.compile(r"https?://.*|[^:]*", re.IGNORECASE)
_MEMBERS = ("name", "type", "content")


def read_file(item: Any, default_name: str) -> tuple[File, Upload | None, Any]:
    """The answer, the content to store, and whatever else the item held."""
    members = item if isinstance(item, dict) else {"content": item}
    name, content_type, content = ("" if is_empty(members.get(each)) else as_text(members[each]) for each in _MEMBERS)
    rest = {key: value for key, value in members.items() if key not in _MEMBERS}
    content = content.strip()
    if (url := _DATA_URL.fullmatch(content)) and (data := _decode(url[2], url[3])) is not None:
        content_type = content_type or url[1] or "application/octet-stream"
        upload = Upload.of(name or default_name + (mimetypes.guess_extension(content_type) or ""), content_type, data)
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


def _decode(parameters: str, body: str) -> bytes | None:
    data = unquote_to_bytes(body)
    if not parameters.lower().endswith(";base64"):
        return data
    data = b"".join(data.split()).rstrip(b"=")
    try:
        return base64.b64decode(data + b"=" * (-len(data) % 4), altchars=b"-_", validate=True)
    except ValueError:
        return None
