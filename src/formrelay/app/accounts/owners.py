"""Owners, as the operator manages them."""

import re
import secrets

from msgspec import Struct

from formrelay.app.accounts.tokens import new_token
from formrelay.base.clock import DAY, Clock
from formrelay.base.errors import BadContent, Conflict, NotFound, quoted, suggestion
from formrelay.base.settings import Settings
from formrelay.store.engine.database import NO_OWNER
from formrelay.store.engine.transaction import Transaction
from formrelay.store.files import markers
from formrelay.store.files.changes import erase
from formrelay.store.opening import KeylessStore
from formrelay.store.queries import files, forms, installation, owners, sign_ins, tokens
from formrelay.store.queries.owners import Owner

LINK_LIFETIME = 7 * DAY
_EMAIL = re.compile(r"[^\s@<>,;:\"\\\x00-\x1f]{1,64}@[^\s@<>,;:\"\\\x00-\x1f]{1,255}")


class NewOwner(Struct, frozen=True):
    id: int
    token: str
    signin_url: str


def normal_email(email: str) -> str:
    return email.strip().lower()


class Owners:
    def __init__(self, store: KeylessStore, clock: Clock) -> None:
        self._store = store
        self._database = store.database
        self._clock = clock

    async def add(self, email: str) -> NewOwner:
        email = normal_email(email)
        if not _EMAIL.fullmatch(email):
            raise BadContent(f"{quoted(email)} is not an email address. Write it like name@example.org.")

        def add(tx: Transaction) -> NewOwner:
            if owners.by_email(tx, email):
                raise Conflict(f"{email} is an owner already. For a new sign-in link: formrelay owner link {email}")
            owner, token = owners.add(tx, email, self._clock.now()), new_token()
            tokens.add(tx, owner.id, None, "first token", "admin", token, owner.created_at)
            return NewOwner(owner.id, token, self._new_link(tx, owner))

        return await self._database.write(NO_OWNER, add)

    async def everyone(self) -> list[Owner]:
        return await self._database.read(owners.everyone)

    async def link(self, email: str) -> str:
        """Make a link at which the owner sets a password, once. Any earlier link stops working."""
        owner = await self._find(email)
        return await self._database.write(owner.id, lambda tx: self._new_link(tx, owner))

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

    def _new_link(self, tx: Transaction, owner: Owner) -> str:
        secret = secrets.token_urlsafe(32)
        sign_ins.remove_all(tx, owner.id, "link")
        sign_ins.add(tx, owner.id, "link", secret, self._clock.now() + LINK_LIFETIME)
        public_url = installation.get(tx, "public_url") or f"http://{Settings.host}:{Settings.port}"
        return f"{public_url}/welcome/{secret}"
