"""Tokens: making and revoking them, and telling who presents one."""

import secrets
from typing import Any, get_args

from formrelay.app.access import Caller, find_form
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent, NotFound, Unauthenticated
from formrelay.base.exact_json import expect_object, expect_one_of, optional_text
from formrelay.store.engine.database import Database
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import tokens
from formrelay.store.queries.tokens import Scope, Token


def new_token() -> str:
    return "frt_" + secrets.token_hex(24)


class Tokens:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    async def authenticate(self, secret: str) -> Caller:
        token = await self._database.read(lambda tx: tokens.by_secret(tx, secret))
        if token is None:
            raise Unauthenticated("This token is not known. It may have been revoked, or copied in part.")
        return Caller(token.owner_id, token.scope, token.form_id, token.id)

    async def add(self, caller: Caller, document: Any) -> tuple[Token, str]:
        """Make a token. Its secret is returned only this once."""
        caller.check_all_forms()
        members = expect_object(document, "The token", ("name", "scope", "form"))
        # A blank scope or form is a mistake, such as an unset variable, and must not give the widest rights.
        wanted = "admin" if members.get("scope") is None else members["scope"]
        scope: Scope = expect_one_of(wanted, "scope", get_args(Scope))
        name = optional_text(members.get("name"), "name") or f"{scope} token"
        form_name, secret = optional_text(members.get("form"), "form"), new_token()
        if form_name is None and members.get("form") is not None:
            raise BadContent("form: it is blank. Name a form, or leave it out for a token that reaches them all.")

        def add(tx: Transaction) -> Token:
            form_id = find_form(tx, caller, form_name).id if form_name else None
            return tokens.add(tx, caller.owner_id, form_id, name, scope, secret, self._clock.now())

        return await self._database.write(caller.owner_id, add), secret

    async def page(self, caller: Caller, paging: Paging) -> Page[Token]:
        caller.check_all_forms()
        return await self._database.read(lambda tx: tokens.page(tx, caller.owner_id, paging))

    async def get(self, caller: Caller, token_id: int) -> Token:
        return await self._database.read(lambda tx: _find(tx, caller, token_id))

    async def revoke(self, caller: Caller, token_id: int) -> None:
        await self._database.write(caller.owner_id, lambda tx: tokens.remove(tx, _find(tx, caller, token_id).id))


def _find(tx: Transaction, caller: Caller, token_id: int) -> Token:
    caller.check_all_forms()
    token = tokens.get(tx, caller.owner_id, token_id)
    if token is None:
        raise NotFound(f"There is no token {token_id}.")
    return token
