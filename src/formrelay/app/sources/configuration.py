"""Adding, changing and removing sources, and asking for a round."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace
from yarl import URL

from formrelay.app.access import Caller, find_form
from formrelay.app.activity import record, source_name
from formrelay.app.sources.round import MOST_NAMED, Round, Services
from formrelay.app.sources.versions import VersionPublisher
from formrelay.base.errors import BadContent, Conflict, NotFound, quoted
from formrelay.base.exact_json import (
    expect_bool,
    expect_object,
    expect_one_of,
    expect_text,
    expect_whole_number,
    optional_text,
)
from formrelay.base.limits import Limits
from formrelay.net.address_rule import AddressRule
from formrelay.net.reading import HttpReader
from formrelay.sources.client import ToolClient
from formrelay.sources.interface import Address, Connection, Tool
from formrelay.sources.registry import TOOLS, address_in
from formrelay.sources.scheduler import Scheduler, with_full_round, without_round
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import forms, origins, sources
from formrelay.store.queries.sources import Problem, Source, SourceSettings, SourceStatus

_FIELDS = ("type", "url", "auth", "every", "form", "files", "delete", "language", "paused")
_LONGEST_PAUSE_SECONDS = 366 * 86400
_LONGEST_CREDENTIAL = 1000
MOST_PROBLEMS = 1000


class ShownSource(Struct, frozen=True):
    source: Source
    tool: Tool
    gone: int  # records that the tool no longer has, whose submissions are still here
    gone_ids: list[str]  # the first few
    problems: list[Problem]


class Sources:
    def __init__(self, services: Services, reader: HttpReader, rule: AddressRule, limits: Limits) -> None:
        self._services = services
        self._database = services.store.database
        self._keys = services.store.keys
        self._clock = services.background.clock
        self._reader = reader
        self._rule = rule
        self._limits = limits
        self._scheduler = Scheduler(self._database, services.background)
        self._clients: dict[int, tuple[bytes, ToolClient]] = {}  # by source, with the credentials that each has used

    def start(self) -> None:
        self._scheduler.start(self._run_round)

    async def _run_round(self, source: Source) -> bool:
        tool = TOOLS[source.settings.type]
        auth, client = self._clients.get(source.id, (b"", None))
        if client is None or (auth, client.url) != (source.auth, source.settings.url):
            client = self._new_client(source.settings)
            self._clients[source.id] = source.auth, client
        return await Round(
            self._services, source, tool, tool.connection(client, self._auth(source), self._limits)
        ).run()

    def _new_client(self, settings: SourceSettings) -> ToolClient:
        scratch = self._services.store.scratch
        return ToolClient(TOOLS[settings.type], settings.url, self._reader, self._limits, scratch)

    def _connect(self, settings: SourceSettings, auth: dict[str, str]) -> Connection:
        return TOOLS[settings.type].connection(self._new_client(settings), auth, self._limits)

    def _auth(self, source: Source) -> dict[str, str]:
        return msgspec.json.decode(self._keys.decrypt(source.auth), type=dict[str, str])

    async def add(self, caller: Caller, document: Any) -> ShownSource:
        """Check the credentials, publish the form, and start the first round."""
        tool, address, settings, auth = _read_new(document)
        form_name = optional_text(document.get("form"), "form")
        self._rule.check_url(settings.url)

        def form_key(tx: Transaction) -> str:
            return _key_of_free_form(tx, caller, settings.url, form_name, address.form_key)

        key, connection = await self._database.read(form_key), self._connect(settings, auth)
        remote = await connection.form()
        publisher = VersionPublisher(
            self._database,
            self._services.forms,
            self._clock,
            tool,
            connection,
            caller,
            key,
            settings.language,
            form_key,
        )
        await publisher.publish(strict=True)
        status = SourceStatus(
            asked_round=None if settings.paused else 1,
            form_stamp=remote.stamp if publisher.is_done else None,
            form_problems=tuple(publisher.problems),
        )
        sealed = self._keys.encrypt(msgspec.json.encode(auth))

        def add(tx: Transaction) -> ShownSource:
            if (form := forms.by_key(tx, caller.owner_id, form_key(tx))) is None:
                raise NotFound("The form has just been removed.")
            source = _find(tx, caller, sources.add(tx, form.id, settings, sealed, status, self._clock.now()))
            self._record(tx, caller, "added", source)
            return _shown(tx, source)

        added = await self._database.write(caller.owner_id, add)
        self._clients[added.source.id] = sealed, connection.client
        self._scheduler.wake()
        return added

    async def change(self, caller: Caller, source_id: int, document: Any) -> ShownSource:
        return await self._update(caller, source_id, await self._checked_change(caller, source_id, document))

    async def rehearse(self, caller: Caller, document: Any, old: Source | None) -> str:
        """Refuse settings or credentials that saving would refuse, and name the fields of `old` that would change."""
        if old:
            return _changed_names(old, (await self._checked_change(caller, old.id, document))(old))
        _, _, settings, auth = _read_new(document)
        self._rule.check_url(settings.url)
        await self._connect(settings, auth).form()
        return ""

    async def pull(self, caller: Caller, source_id: int, document: Any) -> ShownSource:
        """Ask for a full round. `changes` come first, in the same step; `delete` holds for that round only."""
        given = expect_object(document, "The request", ("changes", "delete"))
        delete = expect_bool(given.get("delete", False), "delete")
        change = await self._checked_change(caller, source_id, given.get("changes", {}))

        def ask(source: Source) -> Source:
            if (source := change(source)).settings.paused:
                raise Conflict(f"Source {source.id} is paused. Resume it first: formrelay source resume {source.id}")
            return with_full_round(source, self._clock.now(), delete=delete)

        return await self._update(caller, source_id, ask)

    async def _checked_change(self, caller: Caller, source_id: int, document: Any) -> Callable[[Source], Source]:
        """Check a change, also with the tool if it has another address or other credentials."""
        given = expect_object(document, "The source", _FIELDS)
        form_name = optional_text(given.get("form"), "form")
        old, form = await self._database.read(
            lambda tx: (_find(tx, caller, source_id), form_name and find_form(tx, caller, form_name))
        )
        tool, old_auth = TOOLS[old.settings.type], self._auth(old)
        if given.get("type", tool.name) != tool.name or (form and form.id != old.form_id):
            raise Conflict("A source keeps its type and its form. Remove it, and add another.")
        address = address_in(tool, expect_text(given.get("url", old.settings.url), "url"))
        if address.form_key != address_in(tool, old.settings.url).form_key:
            raise Conflict(f"url: this is another form in {tool.title}. Add another source for it.")
        is_same_host = URL(address.url).origin() == URL(old.settings.url).origin()
        if not is_same_host and "auth" not in given:
            raise BadContent("auth: the stored credentials are not sent to another host. Give them again.")
        settings = _read_settings(given, replace(old.settings, url=address.url))
        auth = _read_auth(given, tool, old_auth if is_same_host else {})
        if is_other_access := (settings.url, auth) != (old.settings.url, old_auth):
            self._rule.check_url(settings.url)
            await self._connect(settings, auth).form()
        sealed = self._keys.encrypt(msgspec.json.encode(auth))

        def change(source: Source) -> Source:
            # The address and its credentials are only ever stored together, whatever else has changed meanwhile.
            url, stored_auth = (address.url, sealed) if is_other_access else (source.settings.url, source.auth)
            new = replace(source, settings=_read_settings(given, replace(source.settings, url=url)), auth=stored_auth)
            return _rescheduled(source, new, self._clock.now())

        return change

    async def _update(self, caller: Caller, source_id: int, change: Callable[[Source], Source]) -> ShownSource:
        def update(tx: Transaction) -> Source:
            old = _find(tx, caller, source_id)
            new = sources.put(tx, change(old))
            if names := _changed_names(old, new):
                self._record(tx, caller, "changed", new, names)
            elif new.status.delete_asked and not old.status.delete_asked:
                self._record(tx, caller, "changed", new, "delete, for one round")
            return new

        source = await self._database.write(caller.owner_id, update)
        self._scheduler.wake()
        return await self._database.read(lambda tx: _shown(tx, source), slow=True)

    async def get(self, caller: Caller, source_id: int) -> ShownSource:
        return await self._database.read(lambda tx: _shown(tx, _find(tx, caller, source_id)), slow=True)

    async def of_form(self, caller: Caller, form_name: str) -> Source | None:
        return await self._database.read(lambda tx: sources.of_form(tx, find_form(tx, caller, form_name).id))

    async def page(self, caller: Caller, paging: Paging) -> Page[ShownSource]:
        def read(tx: Transaction) -> Page[ShownSource]:
            page = sources.page(tx, caller.owner_id, caller.form_id, paging)
            return Page([_shown(tx, source, most_problems=10) for source in page.items], page.next)

        return await self._database.read(read, slow=True)

    async def remove(self, caller: Caller, source_id: int) -> None:
        """Its form and submissions stay."""

        def remove(tx: Transaction) -> None:
            self._record(tx, caller, "removed", _find(tx, caller, source_id))
            sources.remove(tx, source_id)

        await self._database.write(caller.owner_id, remove, slow=True)
        self._clients.pop(source_id, None)

    def _record(self, tx: Transaction, caller: Caller, action: str, source: Source, detail: str = "") -> None:
        record(tx, caller, self._clock.now(), action, "source", source.id, source_name(source), detail)


def _find(tx: Transaction, caller: Caller, source_id: int) -> Source:
    source = sources.get(tx, source_id)
    if source is None or source.owner_id != caller.owner_id:
        raise NotFound(f"There is no source {source_id}.")
    caller.check_form(source.form_id)
    return source


def _changed_names(old: Source, new: Source) -> str:
    before, after = (asdict(each.settings) | {"auth": each.auth} for each in (old, new))
    return ", ".join(name for name in after if after[name] != before[name])


def _shown(tx: Transaction, source: Source, most_problems: int = MOST_PROBLEMS) -> ShownSource:
    tool = TOOLS[source.settings.type]
    of_records = (
        Problem(f"{tool.title} record {each.key}", each.problem or "", each.refused)
        for each in origins.with_problems(tx, source.id, most_problems)
    )
    gone_ids = [each.key for each in origins.gone(tx, source.id, MOST_NAMED)]
    gone = len(gone_ids) if len(gone_ids) < MOST_NAMED else origins.count_gone(tx, source.id)
    return ShownSource(source, tool, gone, gone_ids, [*source.status.form_problems, *of_records])


def _key_of_free_form(tx: Transaction, caller: Caller, url: str, named: str | None, tools_key: str) -> str:
    """The key of the form that a new source is to fill."""
    form = find_form(tx, caller, named) if named else forms.by_key(tx, caller.owner_id, tools_key)
    caller.check_form(form.id if form else None)
    for other in sources.of_owner(tx, caller.owner_id):
        is_same_form = form is not None and other.form_id == form.id
        if other.settings.url == url and (is_same_form or not named):
            raise Conflict(f"Source {other.id} already pulls this, into the form {quoted(other.form_key)}.")
        if is_same_form:
            raise Conflict(
                f"The form {quoted(other.form_key)} already has a source, number {other.id}. "
                "Remove that, or upload this form under another key and name it as the form to fill."
            )
    if form and not named and forms.definition(tx, form.id, form.version).source not in ("xform", "kobo"):
        raise Conflict(
            f"You have another kind of form with the key {quoted(form.key)}. To replace its questions, name it as the "
            "form to fill. Or upload this form under another key, and name that."
        )
    return form.key if form else tools_key


def _read_new(document: Any) -> tuple[Tool, Address, SourceSettings, dict[str, str]]:
    given = expect_object(document, "The source", _FIELDS)
    tool = TOOLS[expect_one_of(given.get("type"), "type", TOOLS)]
    address = address_in(tool, expect_text(given.get("url"), "url"))
    settings, auth = _read_settings(given, SourceSettings(tool.name, address.url)), _read_auth(given, tool, {})
    return tool, address, settings, auth


def _read_settings(given: dict[str, Any], settings: SourceSettings) -> SourceSettings:
    changes: dict[str, Any] = {
        name: expect_bool(given[name], name) for name in ("files", "delete", "paused") if name in given
    }
    if "language" in given:
        changes["language"] = optional_text(given["language"], "language")
    if "every" in given:
        every = changes["every"] = None if given["every"] is None else expect_whole_number(given["every"], "every")
        if every is not None and not 1 <= every <= _LONGEST_PAUSE_SECONDS:
            raise BadContent("every: give the seconds between rounds, from 1 to a year, or null for only when asked.")
    return replace(settings, **changes)


def _read_auth(given: dict[str, Any], tool: Tool, stored: dict[str, str]) -> dict[str, str]:
    members = expect_object(given.get("auth") or {}, "auth", [each.name for each in tool.credentials])
    auth = {}
    for each in tool.credentials:
        value = stored.get(each.name, "") if members.get(each.name) is None else members[each.name]
        value = value if each.keeps_spaces or not isinstance(value, str) else value.strip()
        if not isinstance(value, str) or not value:
            raise BadContent(f"auth.{each.name}: {tool.title} needs it ({each.label}).")
        is_plain = each.keeps_spaces or value.isprintable()
        if len(value) > _LONGEST_CREDENTIAL or not is_plain:
            raise BadContent(f"auth.{each.name}: it is too long, or holds a line break. Copy it again.")
        auth[each.name] = str(value)
    return auth


def _rescheduled(old: Source, new: Source, now: int) -> Source:
    """A changed source, with the round that the change calls for."""
    before, after = old.settings, new.settings
    if (old.auth, before) == (new.auth, after):
        return new
    status = new.status
    if (before.url, before.language) != (after.url, after.language):
        status = replace(status, form_stamp=None)
    if (before.url, before.files, old.auth) != (after.url, after.files, new.auth):
        status = replace(status, full_due_at=0)
    if after.paused:
        status = replace(status, asked_round=None, delete_asked=False)
    if (old.auth, replace(before, every=after.every)) != (new.auth, after):
        return without_round(replace(new, status=status), now)
    if after.paused or status.current_round or status.asked_round:
        return new
    last = (status.last_round and status.last_round.finished_at) or now
    return replace(new, due_at=None if after.every is None else last + after.every * 1000)
