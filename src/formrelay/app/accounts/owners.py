"""Accounts, as the operator manages them."""

from msgspec import Struct

from formrelay.app.accounts.invitations import new_link, normal_email, read_email
from formrelay.app.accounts.tokens import new_token
from formrelay.base.clock import Clock
from formrelay.base.errors import Conflict, NotFound, quoted, suggestion
from formrelay.store.engine.database import NO_OWNER
from formrelay.store.engine.transaction import Transaction
from formrelay.store.files import markers
from formrelay.store.files.changes import erase
from formrelay.store.opening import KeylessStore
from formrelay.store.queries import files, forms, members, owners, tokens
from formrelay.store.queries.owners import Owner


class NewOwner(Struct, frozen=True):
    id: int
    token: str
    signin_url: str


class Owners:
    def __init__(self, store: KeylessStore, clock: Clock) -> None:
        self._store = store
        self._database = store.database
        self._clock = clock

    async def add(self, email: str) -> NewOwner:
        email = read_email(email)

        def add(tx: Transaction) -> NewOwner:
            if owners.by_email(tx, email):
                raise Conflict(f"{email} is an owner already. For a new sign-in link: formrelay owner link {email}")
            owner, token = owners.add(tx, email, self._clock.now()), new_token()
            admin = members.add(tx, owner.id, email, "admin", owner.created_at)
            tokens.add(tx, owner.id, admin.id, None, "first token", "admin", token, owner.created_at)
            return NewOwner(owner.id, token, new_link(tx, admin, owner.created_at))

        return await self._database.write(NO_OWNER, add)

    async def everyone(self) -> list[Owner]:
        return await self._database.read(owners.everyone)

    async def link(self, email: str, member_email: str | None = None) -> str:
        """Make a link at which a member of an account sets a password. By default that is its first admin."""
        owner = await self._find(email)
        wanted = normal_email(member_email or email)

        def link(tx: Transaction) -> str:
            known = {member.email: member for member in members.of_owner(tx, owner.id)}
            if wanted not in known:
                raise NotFound(
                    f"The account of {owner.email} has no member {quoted(wanted)}. "
                    f"Name one with --member.{suggestion(wanted, known)}"
                )
            return new_link(tx, known[wanted], self._clock.now())

        return await self._database.write(owner.id, link)

    async def remove(self, email: str, *, with_forms: bool) -> None:
        owner = await self._find(email)
        if with_forms:  # or their files would outlast the erasure
            await markers.check(self._database, self._store.files)

        def remove(tx: Transaction) -> None:
            owned = forms.of_owner(tx, owner.id)
            if owned and not with_forms:
                raise Conflict(f"{owner.email} has forms. To erase them and all their submissions too, add --erase.")
            for form in owned:
                files.erase_of_form(tx, form.id)
            owners.remove(tx, owner.id)

        await erase(self._store, owner.id, remove, slow=True)

    async def _find(self, email: str) -> Owner:
        known = {owner.email: owner for owner in await self.everyone()}
        if normal_email(email) not in known:
            raise NotFound(f"There is no owner {quoted(email)}.{suggestion(email, known)}")
        return known[normal_email(email)]
