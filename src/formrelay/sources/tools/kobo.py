"""KoboToolbox, through version 2 of its API.

Its records have no date of change, so only new ones can be listed cheaply. They are paged by `_id`, since an offset
skips a record whenever an earlier one is deleted.
"""

import hashlib
import json
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import msgspec
from msgspec import Struct, field

from formrelay.base import exact_json
from formrelay.base.errors import TooLarge
from formrelay.base.threads import run_in_thread
from formrelay.formats import kobo
from formrelay.formats.kobo.asset import STATUS_QUESTION
from formrelay.formats.xforms.paths import name_in
from formrelay.sources.interface import (
    Address,
    Connection,
    Credential,
    Entry,
    Fetched,
    Missing,
    NotPermitted,
    Page,
    Parsed,
    RemoteFile,
    RemoteForm,
    RemoteVersion,
    Tool,
    ToolError,
    Unobtainable,
)

_ASSET = re.compile(r"(?P<root>[^?#]*?)/(?:api/v2/assets|assets|#/forms)/(?P<uid>[A-Za-z0-9]+)(?:[/.?#].*)?")
_PAGE_SIZE = 1000
_OVERLAP = 100  # the newest records, which are listed again because ids can commit out of order
_MOST_VERSION_PAGES = 100


class _Medium(Struct):
    content: str | None = None
    file_type: str | None = None
    date_created: str | None = None
    metadata: dict[str, Any] | None = None


class _Asset(Struct):
    uid: str
    content: msgspec.Raw
    name: str | None = None
    version_id: str | None = None  # of the draft, which `content` shows
    deployed_version_id: str | None = None
    has_deployment: bool | None = None
    deployment__encrypted: bool | None = None
    files: list[_Medium] | None = None
    effective_permissions: Any = None

    @property
    def deployed(self) -> str:
        return self.deployed_version_id or self.version_id or ""


class _Version(Struct):
    uid: str
    date_modified: str | None = None


class _Versions(Struct):
    results: list[_Version]
    next: str | None = None


class _Content(Struct):
    content: msgspec.Raw


class _Records(Struct):
    results: list[msgspec.Raw]  # each as Kobo wrote it
    count: int | None = None  # of all that match the query
    next: str | None = None


class _Outline(Struct):
    id: Any = field(default=None, name="_id")
    attachments: Any = field(default=None, name="_attachments")


class _Cursor(Struct):
    floor: int = 0
    ids: list[int] = []  # those above `floor` that have been listed

    def after(self, ids: Sequence[int]) -> "_Cursor":
        listed = [self.floor, *self.ids, *ids][-_OVERLAP - 1 :]
        return _Cursor(listed[0], listed[1:])


class _Listed(Struct):
    entries: list[Entry]
    ids: list[int]
    count: int | None
    is_last: bool


class KoboConnection(Connection):
    _asset: _Asset
    _page_size = _PAGE_SIZE

    async def form(self) -> RemoteForm:
        self.client.authorization = "Token " + self.auth["token"].removeprefix("Token ")
        asset = self._asset = await self.client.json(f"{self.client.url}?format=json", _Asset)
        if asset.has_deployment is False:
            raise Unobtainable("This Kobo project is not deployed, so it has no records. Deploy it first.")
        if asset.deployed_version_id is None:
            asset.deployed_version_id = next(reversed(await self._deployed_versions()), None)
        stamp = exact_json.digest([asset.deployed, asset.name, self._media()])
        return RemoteForm(stamp, sees_all="partial_submissions" not in str(asset.effective_permissions))

    def _media(self) -> list[RemoteFile]:
        """Newest first. Kobo also lists the files that were deleted or replaced, and only their content is gone."""
        oldest_first = sorted(self._asset.files or (), key=lambda each: each.date_created or "")
        return [
            RemoteFile(str(each.metadata["filename"]), each.content)
            for each in reversed(oldest_first)
            if each.file_type == "form_media" and each.content and each.metadata and each.metadata.get("filename")
        ]

    async def versions(self) -> list[str]:
        return [*(uid for uid in await self._deployed_versions() if uid != self._asset.deployed), self._asset.deployed]

    async def _deployed_versions(self) -> list[str]:
        """Oldest first."""
        found, query = [], "deployed=true&format=json"
        with suppress(Missing, NotPermitted):
            for _ in range(_MOST_VERSION_PAGES):
                page = await self.client.json(f"{self.client.url}versions/?{query}", _Versions)
                found += page.results
                if not (query := urlsplit(page.next or "").query):
                    break
        found.sort(key=lambda each: each.date_modified or "", reverse=True)
        return list(dict.fromkeys(each.uid for each in reversed(found)))

    async def version(self, name: str) -> RemoteVersion:
        asset, warning = self._asset, None
        content = asset.content
        if name != (asset.version_id or ""):
            try:
                url = f"{self.client.url}versions/{quote(name, safe='')}/?format=json"
                content = (await self.client.json(url, _Content)).content
            except (Missing, NotPermitted):
                if name != asset.deployed:
                    raise Unobtainable("Kobo does not show it to this account.") from None
                warning = "Kobo does not show this account the deployed version, so the draft is taken."
        document = {"uid": asset.uid, "name": asset.name, "version_id": name, "content": content}
        encoded = msgspec.json.encode(document | {"deployment__encrypted": asset.deployment__encrypted})
        return RemoteVersion("asset.json", encoded, self._media(), warning)

    async def pages(self, cursor: str | None) -> AsyncIterator[Page]:
        before = msgspec.json.decode(cursor, type=_Cursor) if cursor else _Cursor()
        reached, listed = _Cursor(before.floor), await self._list(before.floor)
        total = listed.count
        if before.ids and listed.ids and not listed.is_last and listed.ids[-1] < before.ids[-1]:
            # The overlap takes several pages. If the counts show nothing new in it, the rest of it is skipped.
            newer = await self._list(before.ids[-1])
            if total is not None and newer.count == total - len(before.ids):
                yield Page(listed.entries, cursor)
                reached, listed = before, newer
        while True:
            after = (reached.ids or [reached.floor])[-1]
            if (listed.ids and listed.ids[0] <= after) or not (listed.ids or listed.is_last):
                yield Page(listed.entries, msgspec.json.encode(reached).decode(), total, complete=False)
                return
            reached = reached.after(listed.ids)
            yield Page(listed.entries, msgspec.json.encode(reached).decode(), total)
            if listed.is_last:
                return
            listed = await self._list(reached.ids[-1])

    async def _list(self, after: int) -> _Listed:
        while True:
            query = {"format": "json", "limit": self._page_size, "sort": '{"_id":1}'}
            query["query"] = json.dumps({"_id": {"$gt": after}}, separators=(",", ":"))
            try:
                page = await self.client.json(f"{self.client.url}data/?{urlencode(query)}", _Records)
            except TooLarge:
                if self._page_size == 1:
                    raise
                self._page_size //= 10
            else:
                break
        entries = await run_in_thread(lambda: [_entry(bytes(each)) for each in page.results])
        ids = sorted(int(each.key) for each in entries if _is_id(each.key))
        is_last = not entries if page.count is None else page.count <= len(entries) and not page.next
        return _Listed(entries, ids, page.count, is_last)

    async def fetch(self, entry: Entry, *, is_known: bool) -> Fetched:
        body, files = entry.data
        return Fetched(body, "application/json", partial(self._parse, body), files, " ".join(f.url for f in files))

    def _parse(self, body: bytes) -> Parsed:
        document = exact_json.decode(body, self.limits)
        version, identity = kobo.kobo_version(document), kobo.kobo_identity(document)
        return Parsed(
            version,
            lambda: kobo.kobo_nodes(document, self.limits),
            lambda form: kobo.read_kobo_record(document, form, self.limits),
            [kobo.state_key(identity.key, each) for each in (identity.instance_id, identity.deprecated_id) if each],
            reviewer=identity.reviewer,
        )

    async def has(self, key: str) -> bool:
        try:
            found = await self.client.json(f"{self.client.url}data/{quote(key, safe='')}/?format=json", _Outline)
        except Missing:
            return False
        if str(found.id) != key:
            raise ToolError(f"Kobo answered with another record when it was asked for {key}.")
        return True


def _is_id(key: str) -> bool:
    return key.isdecimal() and len(key) < 20


def _entry(body: bytes) -> Entry:
    stamp = hashlib.sha256(body).hexdigest()
    try:
        outline = msgspec.json.decode(body, type=_Outline)
    except (msgspec.DecodeError, UnicodeError, RecursionError):  # reading the record will say what is wrong with it
        outline = _Outline()
    files = [
        RemoteFile(
            name_in(str(each.get("media_file_basename") or each.get("filename"))),
            str(each["download_url"]),
            str(each.get("mimetype") or "") or None,
        )
        for each in (outline.attachments if isinstance(outline.attachments, list) else ())
        if isinstance(each, dict) and each.get("download_url") and not each.get("is_deleted")
    ]
    key = str(outline.id) if _is_id(str(outline.id)) else f"with no _id ({stamp[:8]})"
    return Entry(key, stamp, (body, files), len(files))


class Kobo(Tool):
    name = "kobo"
    title = "Kobo"
    example_url = "https://kobo.example.org/#/forms/UID"
    key_name = "_id"
    credentials = (Credential("token", "API key", "KOBO_TOKEN", "Kobo shows it in Account Settings, Security."),)
    check_credentials = "Check that the API key is that of an account that may see this project."
    review_question = STATUS_QUESTION
    has_unique_keys = False
    connection = KoboConnection

    def locate(self, url: str) -> Address | None:
        found = _ASSET.fullmatch(url)
        return found and Address(f"{found['root']}/api/v2/assets/{found['uid']}/", found["uid"])


TOOL = Kobo()
