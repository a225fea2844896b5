"""The members of an account: inviting them, changing their roles, and removing them.

Nothing here reads another account, so an invitation is the same whether or not its address is known elsewhere.
"""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from formrelay.app.access import ROLES, Caller, check_still_admin
from formrelay.app.accounts.invitations import email_link, new_link, read_email
from formrelay.app.accounts.tokens import SCOPE_ROLES
from formrelay.app.activity import record
from formrelay.base.errors import Conflict, NotFound
from formrelay.base.exact_json import expect_bool, expect_object, expect_one_of, expect_text
from formrelay.destinations.interface import Resources
from formrelay.store.engine.database import Database
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import members, sign_ins, tokens
from formrelay.store.queries.members import Member, Role
from formrelay.store.queries.tokens import Token


class Invitation(Struct, frozen=True):
    member: Member
    signin_url: str
    emailed: bool


class Members:
    def __init__(self, database: Database, resources: Resources) -> None:
        self._database = database
        self._resources = resources
        self._clock = resources.clock

    async def page(self, caller: Caller, paging: Paging) -> Page[Member]:
        caller.check_all_forms()
        return await self._database.read(lambda tx: members.page(tx, caller.owner_id, paging))

    async def get(self, caller: Caller, member_id: int) -> Member:
        return await self._database.read(lambda tx: _find(tx, caller, member_id))

    async def add(self, caller: Caller, document: Any) -> Invitation:
        caller.check_all_forms()
        given = expect_object(document, "The member", ("email", "role"))
        email = read_email(expect_text(given.get("email"), "email"))
        role: Role = expect_one_of(given.get("role"), "role", ROLES)

        def add(tx: Transaction) -> Member:
            if any(each.email == email for each in members.of_owner(tx, caller.owner_id)):
                raise Conflict(f"{email} is a member already. You can make them a new sign-in link.")
            member = members.add(tx, caller.owner_id, email, role, self._clock.now())
            self._record(tx, caller, "added", member, f"as {role}")
            return member

        return await self._invite(caller, add)

    async def link(self, caller: Caller, member_id: int) -> Invitation:
        """Make a new sign-in link, for an invitation that has expired or a forgotten password."""

        def find(tx: Transaction) -> Member:
            member = _find(tx, caller, member_id)
            self._record(tx, caller, "changed", member, "new sign-in link")
            return member

        return await self._invite(caller, find)

    async def _invite(self, caller: Caller, whom: Callable[[Transaction], Member]) -> Invitation:
        def invite(tx: Transaction) -> tuple[Member, str]:
            check_still_admin(tx, caller)
            member = whom(tx)
            return member, new_link(tx, member, self._clock.now(), caller.member_id)

        member, link = await self._database.write(caller.owner_id, invite)
        return Invitation(member, link, await email_link(self._resources, member, link))

    async def ending_tokens(self, caller: Caller, member_id: int, role: Role | None) -> list[Token]:
        """The tokens that would end if a member got `role`, or with None were removed. Nothing is changed."""
        return await self._database.read(lambda tx: _ending_tokens(tx, _find(tx, caller, member_id), role))

    async def change(self, caller: Caller, member_id: int, document: Any) -> Member:
        given = expect_object(document, "The member", ("role", "alerts"))
        changes: dict[str, Any] = {}
        if "role" in given:
            changes["role"] = expect_one_of(given["role"], "role", ROLES)
        if "alerts" in given:
            changes["alerts"] = None if given["alerts"] is None else expect_bool(given["alerts"], "alerts")

        def change(tx: Transaction) -> Member:
            old = _find(tx, caller, member_id)
            check_still_admin(tx, caller)
            new = replace(old, **changes)
            if new.role != old.role:
                self._record(tx, caller, "changed", old, f"from {old.role} to {new.role}")
                self._end_access(tx, caller, old, new.role)
            return self._save(tx, caller, replace(old, role=new.role), new)

        return await self._database.write(caller.owner_id, change)

    async def choose_alerts(self, caller: Caller, wanted: bool) -> None:
        """Set whether the caller gets alerts by email."""

        def choose(tx: Transaction) -> None:
            member = _find(tx, caller, caller.member_id or 0)
            self._save(tx, caller, member, replace(member, alerts=wanted))

        await self._database.write(caller.owner_id, choose)

    async def remove(self, caller: Caller, member_id: int) -> None:
        def remove(tx: Transaction) -> None:
            member = _find(tx, caller, member_id)
            check_still_admin(tx, caller)
            self._record(tx, caller, "removed", member)
            self._end_access(tx, caller, member, None)
            sign_ins.remove_all(tx, member.id)
            members.remove(tx, member.id)

        await self._database.write(caller.owner_id, remove)

    def _save(self, tx: Transaction, caller: Caller, old: Member, new: Member) -> Member:
        if new.gets_alerts != old.gets_alerts:
            self._record(tx, caller, "changed", new, f"alerts by email {'on' if new.gets_alerts else 'off'}")
        members.change(tx, new)
        return new

    def _end_access(self, tx: Transaction, caller: Caller, member: Member, role: Role | None) -> None:
        """A former admin has seen the links that they made for others, and could sign in with one."""
        sign_ins.remove_links_made_by(tx, member.id)
        for token in _ending_tokens(tx, member, role):
            tokens.revoke(tx, token.id)
            why = f"{member.email} is now {role or 'removed'}"
            record(tx, caller, self._clock.now(), "revoked", "token", token.id, token.name, why)

    def _record(self, tx: Transaction, caller: Caller, action: str, member: Member, detail: str = "") -> None:
        record(tx, caller, self._clock.now(), action, "member", member.id, member.email, detail)


def _find(tx: Transaction, caller: Caller, member_id: int) -> Member:
    caller.check_all_forms()
    member = members.get(tx, caller.owner_id, member_id)
    if member is None:
        raise NotFound(f"There is no member {member_id}.")
    return member


def _ending_tokens(tx: Transaction, member: Member, role: Role | None) -> list[Token]:
    """Refuses for the last admin. A submit token never ends, since phones in the field hold it."""
    if role == "admin":
        return []
    if [each.id for each in members.of_owner(tx, member.owner_id) if each.role == "admin"] == [member.id]:
        raise Conflict(f"{member.email} is the last admin. Make another member an admin first.")
    above = ROLES[ROLES.index(role) + 1 :] if role else ROLES
    made = tokens.of_member(tx, member.id)
    return [token for token in made if token.scope != "submit" and SCOPE_ROLES[token.scope] in above]
