"""Adding, changing and removing destinations."""

import time
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from formrelay.app.access import Caller, find_destination, find_form
from formrelay.app.activity import record
from formrelay.app.destinations.backfilling import check_copies, finish_releases, run_backfill
from formrelay.app.destinations.inventory import with_inventory
from formrelay.app.destinations.templates import try_templates, with_template_keys
from formrelay.app.forms.publishing import FormVersion
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent, Conflict, quoted
from formrelay.base.exact_json import expect_object, optional_text
from formrelay.base.limits import Limits
from formrelay.base.threads import run_in_thread
from formrelay.delivery import backfill, controls, holds
from formrelay.delivery.outbound import Outbound
from formrelay.destinations import signing
from formrelay.destinations.documents import auth_method_of, read_destination, show_destination
from formrelay.destinations.hosts import only_host, with_only_hosts
from formrelay.destinations.interface import AnyType
from formrelay.destinations.registry import type_of
from formrelay.destinations.settings import SIGN_IN, TIMING, AuthMethod, Secrets, Settings
from formrelay.forms.conditions import Condition, parse_condition, show_condition
from formrelay.forms.markup import without_markup
from formrelay.forms.model import Form, Question
from formrelay.forms.question_names import AllQuestions
from formrelay.net.address_rule import AddressRule
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import copies, deliveries, destinations, forms, notes, queues
from formrelay.store.queries.copies import CopyCounts
from formrelay.store.queries.destinations import Destination
from formrelay.store.queries.forms import StoredForm

_CHECK_SECONDS = 1
_LONGEST_NAME = 100
_NOTHING = CopyCounts(0, 0, 0, 0, 0, 0)  # of a destination that has just been removed


class ShownDestination(Struct, frozen=True):
    """All that an owner may see of a destination."""

    id: int
    form_id: int
    queue_id: int
    created_at: int
    type: AnyType
    settings: Settings  # with the newest names of the questions in `only`
    when: str  # written for the form's newest version
    fields: dict[str, Any]  # the settings and secrets as the API shows them
    auth_method: AuthMethod | None
    held_from_version: int | None = None  # of the form. It gets nothing of that until its settings are saved


class EditedMeanwhile(Conflict):
    """A change was based on a state of the destination that somebody has changed since."""


class Destinations:
    def __init__(self, store: Store, outbound: Outbound, rule: AddressRule, clock: Clock, limits: Limits) -> None:
        self._database = store.database
        self._keys = store.keys
        self._outbound = outbound
        self._rule = rule
        self._clock = clock
        self._limits = limits

    async def add(self, caller: Caller, form_name: str, document: Any) -> tuple[ShownDestination, str]:
        """Add a destination. Its signing secret is returned only here."""
        secret = signing.new_secret()
        form_id, condition = await self._try_out(document, lambda tx: (find_form(tx, caller, form_name), None))

        def add(tx: Transaction) -> ShownDestination:
            stored = find_form(tx, caller, str(form_id))
            settings, secrets = self._read(document, forms.definitions(tx, stored), None, Secrets(secret))
            settings = _named(settings, destinations.of_form(tx, stored.id))
            own = type_of(settings)
            queue = queues.for_url(tx, caller.owner_id, own.queue_name(settings), shared=own.shares_queue)
            sealed = destinations.seal(secrets, self._keys)
            added = destinations.add(tx, stored.id, queue.id, settings, condition, sealed, self._clock.now())
            self._record(tx, caller, "added", added)
            return self._shown(tx, find_destination(tx, caller, added))

        added = await self._database.write(caller.owner_id, add, slow=True)
        if added.type.starts_with_backfill:
            options = await with_inventory(self._database, self._outbound, caller, added.id, backfill.Options())
            await run_backfill(self._database, self._clock, caller, added.id, options)
        return added, secret

    async def change(
        self, caller: Caller, destination_id: int, document: Any, based_on: ShownDestination | None = None
    ) -> ShownDestination:
        def find(tx: Transaction) -> tuple[StoredForm, Destination]:
            old = find_destination(tx, caller, destination_id)
            return find_form(tx, caller, str(old.form_id)), old

        _, given_condition = await self._try_out(document, find)

        def change(tx: Transaction) -> ShownDestination:
            old, now = find_destination(tx, caller, destination_id), self._clock.now()
            if based_on and based_on != self._shown(tx, old):
                raise EditedMeanwhile("The destination has just been changed by somebody else.")
            old_secrets = old.open_secrets(self._keys)
            settings, secrets = self._read(document, form_versions(tx, old), old.settings, old_secrets)
            condition = given_condition if "when" in document else old.condition
            settings = _named(settings, [each for each in destinations.of_form(tx, old.form_id) if each.id != old.id])
            own, old_identity = type_of(settings), old.type.copy_identity(old.settings, old_secrets)
            is_other_copy = not own.is_notification(settings) and own.copy_identity(settings, secrets) != old_identity
            is_other_filter = (own.events(settings), condition) != (old.events, old.condition)
            if is_other_copy or is_other_filter:
                destinations.check_again(tx, old.id, old.generation + is_other_copy)
            if is_other_filter or (is_other_copy and own.queue_name(settings) == old.type.queue_name(old.settings)):
                destinations.review_backlog(tx, old.id, deliveries.last_number(tx))
            destinations.change(tx, old.id, settings, condition)
            destinations.set_secrets(tx, old.id, destinations.seal(secrets, self._keys))
            if own is not old.type:
                notes.erase_of_destination(tx, old.id)
            controls.move(tx, old, own.queue_name(settings), now, shared=own.shares_queue)
            queues.set_due(tx, old.owner_id, old.queue_id, now)  # its rate may have changed
            changed = _changed_names(old, old_secrets, settings, secrets, condition)
            is_held = old.held_from_version is not None and old.released_up_to is None
            if is_confirmed := is_held and _confirms(own, changed or list(document)):
                holds.begin_release(tx, old)
            if changed or is_confirmed:
                self._record(tx, caller, "changed", old.id, ", ".join(changed) or "settings confirmed")
            return self._shown(tx, find_destination(tx, caller, destination_id))

        changed = await self._database.write(caller.owner_id, change, slow=True)
        await finish_releases(self._database, self._clock, destination_id)
        return changed

    async def _try_out(
        self, document: Any, find: Callable[[Transaction], tuple[StoredForm, Destination | None]]
    ) -> tuple[int, Condition]:
        """Do what other owners would wait for in a write: parse the condition, run the templates, ask the receiver.

        Returns the form's id and the condition, which holds for later versions of the form too.
        """

        def read(tx: Transaction) -> tuple[StoredForm, list[Form], Destination | None]:
            stored, old = find(tx)
            return stored, forms.definitions(tx, stored), old

        stored, versions, old = await self._database.read(read, slow=True)
        _, _, condition = await self._try_with(stored.owner_id, document, stored, versions, old)
        return stored.id, condition

    async def rehearse(
        self, caller: Caller, document: Any, form: StoredForm | None, versions: Sequence[Form], old: Destination | None
    ) -> str:
        """Refuse what saving would refuse once the caller's form has `versions`, and name the fields that would change.

        Without a stored `form`, the receiver cannot be asked.
        """
        settings, secrets, condition = await self._try_with(caller.owner_id, document, form, versions, old)
        settings = _named(settings, ())
        if old is None:
            return ""
        if document.get("when") == await run_in_thread(
            lambda: show_condition(old.condition, versions[0], versions[1:])
        ):
            condition = old.condition
        return ", ".join(_changed_names(old, old.open_secrets(self._keys), settings, secrets, condition))

    async def _try_with(
        self, owner_id: int, document: Any, stored: StoredForm | None, versions: Sequence[Form], old: Destination | None
    ) -> tuple[Settings, Secrets, Condition]:
        before, old_secrets = (old.settings, old.open_secrets(self._keys)) if old else (None, Secrets(""))
        settings, secrets = await run_in_thread(lambda: self._read(document, versions, before, old_secrets))
        when = optional_text(document.get("when"), "when") or ""
        condition = await run_in_thread(lambda: parse_condition(when, versions[0], self._limits, versions[1:]))
        await try_templates(settings, versions[0], owner_id, before)
        own = type_of(settings)
        is_same_copy = old and own.copy_identity(settings, secrets) == old.type.copy_identity(old.settings, old_secrets)
        if stored and own.inspects_receiver and not is_same_copy:
            unsaved = unsaved_destination(stored.owner_id, stored.id, settings, destinations.seal(secrets, self._keys))
            await self._check_receiver(replace(unsaved, id=old.id if old else 0))
        return settings, secrets, condition

    async def _check_receiver(self, destination: Destination) -> None:
        if origin := await self._database.read(lambda tx: self._outbound.origin(tx, destination), slow=True):
            async with self._outbound.session(destination.settings) as session:
                await session.check_receiver(self._outbound.target(destination, origin))

    def _read(
        self, document: Any, versions: Sequence[Form], before: Settings | None, secrets: Secrets
    ) -> tuple[Settings, Secrets]:
        given = expect_object(document, "The destination")
        settings, secrets = read_destination(given, before, secrets)
        own = type_of(settings)
        self._outbound.check_available(own)
        checked = type_of(before).dialled_urls(before) if before and "url" not in given else ()
        for url in own.dialled_urls(settings):
            if url not in checked:
                self._rule.check_url(url)
        for url in type_of(settings).sign_in_urls(secrets) if "auth" in given else ():
            self._rule.check_url(url)
        if "only" in given:
            settings = with_stable_keys(settings, versions)
        settings = own.with_defaults(with_template_keys(settings, versions, before), versions[0])
        own.check_form(settings, versions, given)
        return settings, secrets

    def _shown(self, tx: Transaction, destination: Destination) -> ShownDestination:
        secrets, settings, when = destination.open_secrets(self._keys), destination.settings, ""
        if settings.only or "only" in settings.unused or destination.condition.steps:
            versions = form_versions(tx, destination)
            when = show_condition(destination.condition, versions[0], versions[1:])
            settings = _convert_only(settings, lambda keys: tuple(map(AllQuestions(versions).name_of, keys)))
        return ShownDestination(
            destination.id,
            destination.form_id,
            destination.queue_id,
            destination.created_at,
            destination.type,
            settings,
            when,
            show_destination(settings, secrets),
            auth_method_of(destination.type, secrets),
            destination.held_from_version if destination.released_up_to is None else None,
        )

    async def get(self, caller: Caller, destination_id: int) -> ShownDestination:
        return await self._database.read(
            lambda tx: self._shown(tx, find_destination(tx, caller, destination_id)), slow=True
        )

    async def questions(self, caller: Caller, form_name: str) -> FormVersion:
        """A form with the questions that `only` can name, from all its versions, as one flat list."""

        def read(tx: Transaction) -> FormVersion:
            stored = find_form(tx, caller, form_name)
            versions = forms.definitions(tx, stored)

            def worded(question: Question) -> Question:
                mark = "" if question.stable_key in versions[0].by_stable_key else "(Dropped) "
                return replace(question, text=mark + without_markup(versions[0], question.text))

            questions = tuple(map(worded, AllQuestions(versions).listed()))
            return FormVersion(stored, stored.version, Form(stored.key, stored.name, questions))

        return await self._database.read(read, slow=True)

    async def page(
        self, caller: Caller, paging: Paging, form_name: str | None = None, queue_id: int | None = None
    ) -> Page[ShownDestination]:
        def read(tx: Transaction) -> Page[ShownDestination]:
            form_id = caller.form_id if form_name is None else find_form(tx, caller, form_name).id
            page = destinations.page(tx, caller.owner_id, form_id, queue_id, paging)
            return Page([self._shown(tx, destination) for destination in page.items], page.next)

        return await self._database.read(read, slow=True)

    async def counts(self, caller: Caller, destination_ids: Sequence[int]) -> dict[int, CopyCounts]:
        """How each destination's submissions stand. After a change of settings, it compares them for up to a second."""
        deadline = time.monotonic() + _CHECK_SECONDS

        def read(tx: Transaction) -> list[Destination]:
            found = (destinations.get(tx, each) for each in destination_ids)
            return [find_destination(tx, caller, each.id) for each in found if each]

        for destination in await self._database.read(read):
            if destination.checked_up_to is not None:
                await check_copies(self._database, self._clock, destination, deadline)
        counts = await self._database.read(lambda tx: {each.id: copies.count(tx, each) for each in read(tx)}, slow=True)
        return {each: counts.get(each, _NOTHING) for each in destination_ids}

    async def rotate_secret(self, caller: Caller, destination_id: int) -> str:
        def rotate(tx: Transaction) -> str:
            old = find_destination(tx, caller, destination_id).open_secrets(self._keys)
            secrets = signing.rotated(old, self._clock.now())
            destinations.set_secrets(tx, destination_id, destinations.seal(secrets, self._keys))
            self._record(tx, caller, "changed", destination_id, "new signing secret")
            return secrets.signing

        return await self._database.write(caller.owner_id, rotate)

    async def revoke_links(self, caller: Caller, destination_id: int) -> None:
        def revoke(tx: Transaction) -> None:
            destinations.revoke_links(tx, find_destination(tx, caller, destination_id).id)
            self._record(tx, caller, "changed", destination_id, "links revoked")

        await self._database.write(caller.owner_id, revoke)

    async def remove(self, caller: Caller, destination_id: int) -> None:
        def remove(tx: Transaction) -> None:
            self._record(tx, caller, "removed", destination_id)
            controls.remove_destination(tx, find_destination(tx, caller, destination_id), self._clock.now())

        await self._database.write(caller.owner_id, remove, slow=True)

    def _record(self, tx: Transaction, caller: Caller, action: str, destination_id: int, what: str = "") -> None:
        destination = find_destination(tx, caller, destination_id)
        settings, form = destination.settings, find_form(tx, caller, str(destination.form_id))
        where = f"from the form {quoted(form.name)} to {only_host(settings.url)}"
        name, detail = with_only_hosts(settings.name or ""), f"{what}; {where}" if what else where
        record(tx, caller, self._clock.now(), action, "destination", destination_id, name, detail)


def unsaved_destination(owner_id: int, form_id: int, settings: Settings, sealed: bytes) -> Destination:
    return Destination(0, owner_id, form_id, 0, "", 0, None, 0, 0, 0, None, None, None, settings, Condition(), sealed)


def _changed_names(
    old: Destination, old_secrets: Secrets, settings: Settings, secrets: Secrets, condition: Condition
) -> list[str]:
    """The names of the fields that a change alters, without their values."""
    before = asdict(old.settings) | asdict(old_secrets) | {"when": old.condition}
    after = asdict(settings) | asdict(secrets) | {"when": condition}
    names = ("url", "kind", "when", *type_of(settings).fields)
    return [name for name in names if before.get(name) != after.get(name)]


def _confirms(own: AnyType, names: Sequence[str]) -> bool:
    """Whether saving these fields ends a hold. A new name, timing or password says nothing about what is to be sent."""
    unrelated = {name for name, field in own.fields.items() if field.setting.section in (SIGN_IN, TIMING)}
    return not names or bool(set(names) - unrelated - {"name", "auth"})


def _named(settings: Settings, others: Sequence[Destination]) -> Settings:
    """The settings with a name that no other destination of the form has."""
    taken = {(each.settings.name or "").casefold() for each in others}
    if name := (settings.name or "").strip():
        if len(name) > _LONGEST_NAME:
            raise BadContent(f"name: it is longer than {_LONGEST_NAME} characters.")
        if name.casefold() in taken:
            raise Conflict(f"name: this form has another destination called {quoted(name)}.")
        return replace(settings, name=name)
    stem = type_of(settings).default_name(settings)[: _LONGEST_NAME - 10]
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return replace(settings, name=next(name for name in names if name.casefold() not in taken))


def with_stable_keys(settings: Settings, versions: Sequence[Form]) -> Settings:
    """Settings as they are stored: `only` holds keys that no rename changes."""
    return _convert_only(settings, lambda names: AllQuestions(versions).stable_keys(names, "only"))


def _convert_only(settings: Settings, convert: Callable[[Sequence[str]], tuple[str, ...]]) -> Settings:
    """Convert `only`, also where a type keeps it unused: it applies again after a change of type."""
    if kept := settings.unused.get("only"):
        return replace(settings, unused=settings.unused | {"only": convert(kept)})
    return replace(settings, only=settings.only and convert(settings.only))


def form_versions(tx: Transaction, destination: Destination) -> list[Form]:
    stored = forms.get(tx, destination.owner_id, destination.form_id)
    assert stored  # a destination does not outlive its form
    return forms.definitions(tx, stored)
