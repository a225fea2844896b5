"""Publishing, reading and removing forms."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from formrelay.app.access import Caller, find_form
from formrelay.app.activity import record
from formrelay.app.forms.next_version import Changes, NextVersion, next_version, still_next
from formrelay.app.forms.removal import remove_form
from formrelay.app.forms.uploaded_form import UploadedForm, read_uploaded_form
from formrelay.base.clock import Clock
from formrelay.base.errors import Conflict
from formrelay.base.limits import Limits
from formrelay.forms.label import with_owners_label
from formrelay.forms.model import Form
from formrelay.forms.uploads import Upload
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.files.changes import write_with_files
from formrelay.store.opening import Store
from formrelay.store.queries import files, forms
from formrelay.store.queries.forms import Offer, StoredForm, Version

_OVERTAKEN = "Another version of the form was published just now, so this one was not. Send it again."


class FormVersion(Struct, frozen=True):
    stored: StoredForm
    version: int
    form: Form


class Forms:
    def __init__(self, store: Store, clock: Clock, limits: Limits) -> None:
        self._store = store
        self._database = store.database
        self._clock = clock
        self._limits = limits

    async def draft(
        self, caller: Caller, uploads: Sequence[Upload], key: str | None = None, language: str | None = None
    ) -> UploadedForm:
        """Read a form and its media, for `changes` and `publish`. It is of use for as long as the uploads last."""
        return await read_uploaded_form(self._store, caller, uploads, key, language, self._limits)

    async def changes(self, caller: Caller, draft: UploadedForm, renamed: Mapping[str, str] | None = None) -> Changes:
        """What publishing would change. Nothing is stored."""
        return await self._database.read(lambda tx: _next_version(tx, caller, draft, renamed).changes(), slow=True)

    async def publish(
        self,
        caller: Caller,
        draft: UploadedForm,
        renamed: Mapping[str, str] | None = None,
        *,
        confirm: bool = False,
        after_version: int | None = None,
        then: Callable[[Transaction, StoredForm, NextVersion], None] | None = None,
    ) -> tuple[FormVersion, bool]:
        """Publish a form version, and also say if its key is new.

        `renamed` maps old names of questions to new ones. `confirm` allows dropping what is in use. With
        `after_version`, the form must still be at that version; 0 means that there is no such form. `then` is called in
        the transaction that adds a version.
        """
        # Before the write, for which all owners wait: this reads every version, and numbers every option.
        prepared = await self._database.read(lambda tx: _next_version(tx, caller, draft, renamed), slow=True)

        def publish(tx: Transaction) -> tuple[FormVersion, bool]:
            new = still_next(tx, caller.owner_id, prepared) or _next_version(tx, caller, draft, renamed)
            if new.stored and new.earlier and not new.changed:
                return FormVersion(new.stored, new.stored.version, new.earlier), False
            if after_version not in (None, new.stored.version if new.stored else 0):
                raise Conflict(_OVERTAKEN)
            if not confirm:
                new.require_no_confirmation()
            numbers, now = new.issued_numbers, self._clock.now()
            stored = forms.add_version(
                tx, caller.owner_id, new.stored, new.form, numbers, new.offer, new.media, now, draft.original
            )
            files.add(tx, stored.id, None, (medium.id for medium in new.new_media))
            if then:
                then(tx, stored, new)
            self._record(tx, caller, "changed" if new.stored else "added", stored, f"version {stored.version}")
            return FormVersion(stored, stored.version, new.form), new.stored is None

        return await write_with_files(self._store, caller.owner_id, list(draft.media.values()), publish, slow=True)

    async def set_label(self, caller: Caller, name: str, pattern: str) -> tuple[FormVersion, bool]:
        """Publish the newest version again with another label, and also say if that is a change."""

        def change(tx: Transaction) -> tuple[FormVersion, bool]:
            stored = find_form(tx, caller, name)
            earlier, newest = forms.definition(tx, stored.id, stored.version), forms.newest(tx, stored)
            form = with_owners_label(earlier, pattern)
            if form == earlier:
                return FormVersion(stored, stored.version, earlier), False
            xform, numbers = forms.xform(tx, stored.id, stored.version), forms.issued_numbers(tx, stored)
            offer = Offer(xform, newest.served_version, newest.phone_problems, newest.missing_media)
            # A formrelay form has its label in its file, so its download is written anew.
            file_name, content = forms.original_file(tx, stored.id, stored.version)
            original = Upload.of(file_name or "", None, content) if content and form.source != "json" else None
            stored = forms.add_version(
                tx, caller.owner_id, stored, form, numbers, offer, newest.media, self._clock.now(), original
            )
            self._record(tx, caller, "changed", stored, f"version {stored.version}, with another label")
            return FormVersion(stored, stored.version, form), True

        self._limits.check("condition_length", len(pattern), "The label")
        return await self._database.write(caller.owner_id, change, slow=True)

    async def get(self, caller: Caller, name: str, version: int | None = None) -> FormVersion:
        def read(tx: Transaction) -> FormVersion:
            stored = find_form(tx, caller, name)
            number = stored.version if version is None else version
            return FormVersion(stored, number, forms.definition(tx, stored.id, number))

        return await self._database.read(read)

    async def versions(self, caller: Caller, name: str) -> list[Version]:
        return await self._database.read(lambda tx: forms.history(tx, find_form(tx, caller, name).id))

    async def page(self, caller: Caller, paging: Paging) -> Page[StoredForm]:
        return await self._database.read(lambda tx: forms.page(tx, caller.owner_id, caller.form_id, paging))

    async def remove(self, caller: Caller, name: str, *, with_submissions: bool, with_deletions: bool = False) -> None:
        with_deletions |= with_submissions
        await remove_form(
            self._store, self._clock, caller, name, with_submissions=with_submissions, with_deletions=with_deletions
        )

    def _record(self, tx: Transaction, caller: Caller, action: str, form: StoredForm, detail: str) -> None:
        record(tx, caller, self._clock.now(), action, "form", form.id, form.name, detail)


def _next_version(
    tx: Transaction, caller: Caller, draft: UploadedForm, renamed: Mapping[str, str] | None
) -> NextVersion:
    stored = forms.by_key(tx, caller.owner_id, draft.file.form.key)
    caller.check_form(stored.id if stored else None)
    if not draft.is_read_for(tx, stored):
        raise Conflict(_OVERTAKEN)
    return next_version(tx, caller.owner_id, stored, draft, renamed or {})
