"""Tokens: making and revoking them, and telling who presents one."""

import secrets
from contextlib import suppress
from itertools import chain, count
from typing import Any, get_args

from msgspec.structs import replace

from formrelay.app.access import ROLES, Caller, check_still_admin, find_form
from formrelay.app.activity import record
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent, Conflict, NotFound, Unauthenticated, Unavailable, quoted
from formrelay.base.exact_json import expect_object, expect_one_of, optional_text
from formrelay.store.engine.database import NO_OWNER, Database
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import tokens
from formrelay.store.queries.members import Role
from formrelay.store.queries.tokens import Scope, Token

# The least role that covers each scope. The routes narrow `read` and `submit` further.
SCOPE_ROLES: dict[Scope, Role] = {
    "admin": "admin",
    "editor": "editor",
    "viewer": "viewer",
    "read": "viewer",
    "submit": "editor",
}


def new_token() -> str:
    return "frt_" + secrets.token_hex(24)


class Tokens:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self._unsaved_uses: dict[int, tuple[int, str]] = {}  # by token: when, and its last four characters

    async def authenticate(self, secret: str) -> Caller:
        found = await self._database.look_up(tokens.by_secrets, secret)
        if found is None:
            raise Unauthenticated("This token is not known. It may have been revoked, or copied in part.")
        token, settings_version = found
        self._unsaved_uses[token.id] = self._clock.now(), secret[-4:]
        who = token.id, token.name, SCOPE_ROLES[token.scope], token.member_id, token.member
        # A scope that names a role is narrowed by that role alone, as a member in the console is.
        return Caller(
            token.owner_id,
            "admin" if token.scope in ROLES else token.scope,
            token.form_id,
            *who,
            settings_version=settings_version,
        )

    async def save_uses(self) -> None:
        """Store when tokens were last used. It is done now and then, so that a request needs no write for it."""
        uses = dict(self._unsaved_uses)

        def save(tx: Transaction) -> None:
            for token_id, use in sorted(uses.items()):
                tokens.note_use(tx, token_id, *use)

        if uses:
            with suppress(Unavailable):  # then they are saved the next time
                await self._database.write(NO_OWNER, save)
                self._unsaved_uses = dict(self._unsaved_uses.items() - uses.items())

    def _with_last_use(self, token: Token) -> Token:
        at, last_four = self._unsaved_uses.get(token.id, (0, ""))
        return replace(token, last_used_at=at, last_four=last_four) if at > (token.last_used_at or 0) else token

    async def add(self, caller: Caller, document: Any, default_name: str | None = None) -> tuple[Token, str]:
        """Make a token. Its secret is returned only this once. Its name is numbered if it is taken."""
        caller.check_all_forms()
        members = expect_object(document, "The token", ("name", "scope", "form"))
        # A blank scope or form is a mistake, such as an unset variable, and must not give the widest rights.
        wanted = "admin" if members.get("scope") is None else members["scope"]
        scope: Scope = expect_one_of(wanted, "scope", get_args(Scope))
        name = optional_text(members.get("name"), "name")
        form_name, secret = optional_text(members.get("form"), "form"), new_token()
        if form_name is None and members.get("form") is not None:
            raise BadContent("form: it is blank. Name a form, or leave it out for a token that reaches them all.")

        def add(tx: Transaction) -> Token:
            check_still_admin(tx, caller)
            assert caller.member_id
            form, now = find_form(tx, caller, form_name) if form_name else None, self._clock.now()
            # A person may give a revoked token's name to the one that replaces it.
            taken = (tokens.names_in_use if name else tokens.names)(tx, caller.owner_id)
            own_name = _unused(name or default_name or f"{scope} token", taken)
            form_id = form.id if form else None
            token = tokens.add(tx, caller.owner_id, caller.member_id, form_id, own_name, scope, secret, now)
            record(tx, caller, now, "added", "token", token.id, token.name, f"scope {scope}")
            return token

        return await self._database.write(caller.owner_id, add), secret

    async def page(self, caller: Caller, paging: Paging) -> Page[Token]:
        caller.check_all_forms()
        page = await self._database.read(lambda tx: tokens.page(tx, caller.owner_id, paging))
        return Page([self._with_last_use(token) for token in page.items], page.next)

    async def get(self, caller: Caller, token_id: int) -> Token:
        return self._with_last_use(await self._database.read(lambda tx: _find(tx, caller, token_id)))

    async def change(self, caller: Caller, token_id: int, document: Any) -> Token:
        given = expect_object(document, "The token", ("name",))

        def rename(tx: Transaction) -> Token:
            old = _find(tx, caller, token_id)
            if (name := optional_text(given.get("name", old.name), "name")) is None:
                raise BadContent("name: it is blank. Say who or what uses the token.")
            if name != old.name:
                if name in tokens.names_in_use(tx, caller.owner_id):
                    raise Conflict(f"name: another token is called {quoted(name)}. Choose another name.")
                tokens.rename(tx, old.id, name)
                record(tx, caller, self._clock.now(), "changed", "token", old.id, name, f"was {quoted(old.name)}")
            return replace(old, name=name)

        return self._with_last_use(await self._database.write(caller.owner_id, rename))

    async def revoke(self, caller: Caller, token_id: int) -> None:
        def revoke(tx: Transaction) -> None:
            token = _find(tx, caller, token_id)
            tokens.revoke(tx, token.id)
            record(tx, caller, self._clock.now(), "revoked", "token", token.id, token.name)

        await self._database.write(caller.owner_id, revoke)


def _unused(name: str, taken: set[str]) -> str:
    return next(each for each in chain([name], (f"{name} {number}" for number in count(2))) if each not in taken)


def _find(tx: Transaction, caller: Caller, token_id: int) -> Token:
    caller.check_all_forms()
    token = tokens.get(tx, caller.owner_id, token_id)
    if token is None:
        raise NotFound(f"There is no token {token_id}.")
    return token
