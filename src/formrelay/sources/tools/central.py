"""ODK Central. Its OData feed says which submissions have changed, and each one's XML gives its answers."""

import mimetypes
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from formrelay.base import exact_json
from formrelay.base.clock import MINUTE, iso, parse_moment
from formrelay.base.errors import BadContent
from formrelay.base.threads import run_in_thread
from formrelay.formats.record import Record
from formrelay.formats.xforms.instance import parse_instance, read_instance
from formrelay.formats.xforms.xml_input import parse_xml
from formrelay.forms.answers import files_in, in_form_order
from formrelay.forms.model import Form, Question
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
    Unobtainable,
)

_FORM = re.compile(
    r"(?P<root>(?:(?!/v1/)[^?#])*?)(?P<api>/v1)?(?:/#)?/projects/(?P<project>[0-9]+)/forms/(?P<form>[^/?#]+)([/?#].*)?"
)
_REVIEW_STATE = "_review_state"
_PAGE_SIZE = 1000
_OVERLAP = 10 * MINUTE  # Central takes a change's time before it commits the change
_TIMES = ("submissionDate", "updatedAt", "deletedAt")


class _Session(Struct):
    token: str


class _Form(Struct, rename="camel"):
    version: str | None
    hash: str | None = None
    key_id: int | None = None
    published_at: str | None = ""  # null for a draft


class _Attachment(Struct):
    name: str
    exists: bool = True


class _System(Struct, rename="camel"):
    submission_date: str
    updated_at: str | None = None
    deleted_at: str | None = None
    submitter_name: str | None = None
    review_state: str | None = None
    attachments_present: int = 0
    edits: int = 0


class _Row(Struct):
    id: str = field(name="__id")  # the first instance id, which no edit changes
    system: _System = field(name="__system")


class _Rows(Struct):
    value: list[_Row]
    count: int | None = field(default=None, name="@odata.count")
    next: str | None = field(default=None, name="@odata.nextLink")


class _Actor(Struct, rename="camel"):
    display_name: str | None = None


class _Audit(Struct):
    action: str
    actor: _Actor | None = None


class CentralConnection(Connection):
    _current: str

    async def form(self) -> RemoteForm:
        self.client.sign_in = self._sign_in
        form = await self.client.json(self.client.url, _Form)
        if form.key_id is not None:
            raise Unobtainable("This form is encrypted in Central, so formrelay cannot read its answers.")
        if form.published_at is None:
            raise Unobtainable("This form is only a draft in Central. Publish it there first.")
        self._current = form.version or ""
        return RemoteForm(exact_json.digest(form))

    async def _sign_in(self) -> str:
        url = self.client.url.rpartition("/projects/")[0] + "/sessions"
        reply = await self.client.post(url, {"email": self.auth["username"], "password": self.auth["password"]})
        return "Bearer " + quote((await self.client.decode(reply, _Session, url)).token, safe="!$+/=")

    async def versions(self) -> list[str]:
        listed = await self.client.json(f"{self.client.url}/versions", list[_Form])
        names = [each.version or "" for each in sorted(listed, key=lambda each: each.published_at or "", reverse=True)]
        return [*(name for name in reversed(names) if name != self._current), self._current]

    async def version(self, name: str) -> RemoteVersion:
        url = f"{self.client.url}/versions/{_segment(name or '___')}"
        xml, media = await self.client.get(f"{url}.xml"), []
        with suppress(Missing):
            media = await self._attachments(url)
        return RemoteVersion("form.xml", xml, media)

    async def _attachments(self, url: str) -> list[RemoteFile]:
        listed = await self.client.json(f"{url}/attachments", list[_Attachment])
        return [RemoteFile(each.name, f"{url}/attachments/{_segment(each.name)}") for each in listed if each.exists]

    async def pages(self, cursor: str | None) -> AsyncIterator[Page]:
        """Central pages only from the newest, so the pages wait on disk until the oldest has come."""
        async with self.client.scratch() as scratch:
            spooled: list[Path] = []
            latest, total, expected = int(cursor or 0), 0, None
            async for rows in self._newest_first(int(cursor) if cursor else None):
                expected = rows.count if expected is None else expected
                total += len(rows.value)
                latest = max([latest, *(_changed_at(row.system) for row in rows.value)])
                spooled.append(scratch.new_file())
                spooled[-1].write_bytes(msgspec.json.encode(rows.value))
            # A listing ends early, with no error, if the record that its link starts from is purged meanwhile.
            complete = total >= (expected or 0)
            for path in reversed(spooled):
                listed = msgspec.json.decode(path.read_bytes(), type=list[_Row])
                reached = str(latest) if path is spooled[0] and complete else cursor
                yield Page([_entry(row) for row in reversed(listed)], reached, total, complete)

    async def _newest_first(self, since: int | None) -> AsyncIterator[_Rows]:
        query = _query(None)
        if since is not None:
            rows = await self._rows(_query(_changed_after(max(0, since - _OVERLAP))))
            yield rows
            if not (rows.next and rows.value):
                return
            # Only one page of the overlap is read, or after a large upload every round would list all of it again.
            query = _query(f"({_changed_after(since)}) and __system/submissionDate le {_submitted(rows.value[-1])}")
        asked = set()
        while query and query not in asked:
            asked.add(query)
            rows = await self._rows(query)
            yield rows
            query = urlsplit(rows.next or "").query  # its host is whatever Central believes itself to be

    async def _rows(self, query: str) -> _Rows:
        url = f"{self.client.url}.svc/Submissions"
        try:
            return await self.client.json(f"{url}?{query}", _Rows)
        except Unobtainable:  # a server may refuse these options, which only save work or check the listing
            needed = [pair for pair in parse_qsl(query) if pair[0] not in ("$select", "$count")]
            return await self.client.json(f"{url}?{urlencode(needed, quote_via=quote)}", _Rows)

    async def _files(self, url: str, xml: bytes) -> list[RemoteFile]:
        """A submission's files. Without Central's list of them, each answer that is a file's name is tried."""
        with suppress(Missing, NotPermitted, Unobtainable):
            return await self._attachments(url)

        def names() -> list[str]:
            with suppress(BadContent):  # reading the record will say what is wrong with it
                answers = {(each.text or "").strip() for each in parse_xml(xml, self.limits).iter()}
                return sorted(each for each in answers if "/" not in each and mimetypes.guess_type(each)[0])
            return []

        return [RemoteFile(name, f"{url}/attachments/{_segment(name)}") for name in await run_in_thread(names)]

    async def fetch(self, entry: Entry, *, is_known: bool) -> Fetched:
        system: _System = entry.data
        url = f"{self.client.url}/submissions/{_segment(entry.key)}"
        xml = await self.client.get(f"{url}.xml")
        files = await self._files(url, xml) if system.attachments_present else []
        audits: list[_Audit] = []
        if is_known and system.updated_at:
            with suppress(Missing, NotPermitted, Unobtainable):
                audits = await self.client.json(f"{url}/audits", list[_Audit], {"X-Extended-Metadata": "true"})
        parse = partial(self._parse, entry, xml, files, audits)
        return Fetched(xml, "application/xml", parse, files, f"{system.edits} {[each.name for each in files]}")

    def _parse(self, entry: Entry, xml: bytes, files: Sequence[RemoteFile], audits: Sequence[_Audit]) -> Parsed:
        system: _System = entry.data
        instance = parse_instance(xml, self.limits)
        if instance.form_key is None:
            raise BadContent("This XML is not a submission: its root has no id.")

        def read(form: Form) -> Record:
            record, urls = read_instance(instance, form, (), None), {each.name: each.url for each in files}
            for file in files_in(form, record.answers):
                if file["name"] in urls:
                    file["url"] = urls[file["name"]]
            answers = record.answers | ({_REVIEW_STATE: system.review_state} if system.review_state else {})
            return replace(
                record,
                answers={key: answers[key] for key in in_form_order(answers, form.question_positions)},
                key=entry.key,
                by=system.submitter_name or record.by,
                submitted_at=parse_moment(system.submission_date, "submissionDate"),
            )

        def last_to(action: str) -> str | None:
            return next(((each.actor or _Actor()).display_name for each in audits if each.action == action), None)

        return Parsed(
            instance.version,
            lambda: instance.nodes,
            read,
            [each for each in (instance.instance_id, instance.deprecated_id) if each],
            editor=last_to("submission.update.version"),
            reviewer=last_to("submission.update"),
        )

    async def has(self, key: str) -> bool:
        try:
            await self.client.get(f"{self.client.url}/submissions/{_segment(key)}.xml")
        except Missing:
            return False
        return True


def _segment(text: str) -> str:
    return quote(text, safe="")


def _query(condition: str | None) -> str:
    options = {"$top": _PAGE_SIZE, "$select": "__id,__system"}
    return urlencode(options | ({"$filter": condition} if condition else {"$count": "true"}), quote_via=quote)


def _changed_after(moment: int) -> str:
    """Deleted submissions are listed only because this names `deletedAt`."""
    return " or ".join(f"__system/{name} gt {iso(moment)}" for name in _TIMES)


def _submitted(row: _Row) -> str:
    return iso(parse_moment(row.system.submission_date, "submissionDate"))


def _changed_at(system: _System) -> int:
    times = system.submission_date, system.updated_at, system.deleted_at
    return max(parse_moment(each, "A submission's time") for each in times if each)


def _entry(row: _Row) -> Entry:
    system = row.system
    stamp = f"{system.updated_at} {system.edits} {system.attachments_present} {system.review_state}"
    return Entry(row.id, stamp, system, system.attachments_present, deleted=system.deleted_at is not None)


class Central(Tool):
    name = "central"
    title = "ODK Central"
    example_url = "https://odk.example.org/projects/3/forms/wells"
    key_name = "__id"
    credentials = (
        Credential("username", "Email", "CENTRAL_EMAIL", "A web user. A Project Viewer is enough.", is_secret=False),
        Credential("password", "Password", "CENTRAL_PASSWORD", keeps_spaces=True),
    )
    check_credentials = "Check that the email and password are those of a user who may see this form."
    review_question = Question(_REVIEW_STATE, "SINGLE_LINE", "Review state", path=_REVIEW_STATE)
    has_unique_keys = True
    connection = CentralConnection

    def locate(self, url: str) -> Address | None:
        if not (found := _FORM.fullmatch(url)):
            return None
        key = unquote(re.sub(r"\.(svc|xml|xlsx?)$", "", found["form"]) if found["api"] else found["form"])
        return Address(f"{found['root']}/v1/projects/{found['project']}/forms/{_segment(key)}", key)


TOOL = Central()
