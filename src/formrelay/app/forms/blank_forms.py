"""The forms that a phone can fill in, with their media."""

from collections.abc import AsyncIterator

from msgspec import Struct

from formrelay.app.access import Caller, find_form
from formrelay.app.forms.offers import on_phones
from formrelay.base.errors import NotFound, quoted
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import forms
from formrelay.store.queries.forms import MediaFile, StoredForm, Version


class BlankForm(Struct, frozen=True):
    form: StoredForm
    version: Version


class BlankForms:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def all(self, caller: Caller) -> list[BlankForm]:
        """The last version that works on a phone, of each form in the caller's reach."""

        def read(tx: Transaction) -> list[BlankForm]:
            reached = (form for form in forms.of_owner(tx, caller.owner_id) if caller.form_id in (None, form.id))
            return [BlankForm(form, served) for form in reached if (served := on_phones(forms.history(tx, form.id)))]

        return await self._store.database.read(read, slow=True)

    async def xform(self, caller: Caller, form_id: int, version: int) -> bytes:
        def read(tx: Transaction) -> bytes:
            _version(tx, caller, form_id, version)
            return forms.xform(tx, form_id, version) or b""

        return await self._store.database.read(read, slow=True)

    async def media(self, caller: Caller, form_id: int, version: int) -> tuple[MediaFile, ...]:
        return (await self._store.database.read(lambda tx: _version(tx, caller, form_id, version))).media

    async def medium(
        self, caller: Caller, form_id: int, version: int, medium_id: str
    ) -> tuple[MediaFile, AsyncIterator[bytes]]:
        for medium in await self.media(caller, form_id, version):
            if medium.id == medium_id:
                return medium, self._store.files.read(medium.id)
        raise NotFound(f"The form has no media file {quoted(medium_id)}. Get the list of forms again.")


def _version(tx: Transaction, caller: Caller, form_id: int, number: int) -> Version:
    form = find_form(tx, caller, str(form_id))
    for version in forms.history(tx, form.id):
        if version.version == number and version.xform_md5 and not version.phone_problems:
            return version
    raise NotFound(f"The form {quoted(form.key)} has no version {number} that a phone can fill in.")
