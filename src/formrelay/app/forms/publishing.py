"""Publishing, reading and removing forms."""

import hashlib
from collections.abc import Sequence
from pathlib import PureWindowsPath

from msgspec import Struct
from msgspec.structs import replace

from formrelay.app.access import Caller, find_form
from formrelay.app.forms.lookups import bind_models
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent, Conflict, quoted
from formrelay.base.limits import Limits
from formrelay.base.threads import run_in_thread
from formrelay.delivery import controls
from formrelay.formats.form_file import ITEMSETS_FILE, FormFile, form_and_media, keep_keys, read_form_file
from formrelay.forms.conditions import dropped_parts
from formrelay.forms.label import bind_label
from formrelay.forms.model import Form
from formrelay.forms.numbering import IssuedNumbers, number_form
from formrelay.forms.uploads import Upload
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.files.changes import erase, write_with_files
from formrelay.store.opening import Store
from formrelay.store.queries import destinations, files, forms, submissions
from formrelay.store.queries.forms import MediaFile, StoredForm, Version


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

    async def publish(
        self, caller: Caller, uploads: Sequence[Upload], key: str | None = None, language: str | None = None
    ) -> tuple[FormVersion, bool]:
        """Publish a form version. One upload is the form, and the others are its media. Also says if its key is new."""
        file, media = await run_in_thread(lambda: self._read(uploads, key, language))

        def publish(tx: Transaction) -> tuple[FormVersion, bool]:
            previous = forms.by_key(tx, caller.owner_id, file.form.key)
            caller.check_form(previous.id if previous else None)
            return self._publish(tx, caller.owner_id, previous, file, list(media)), previous is None

        return await write_with_files(self._store, caller.owner_id, list(media.values()), publish, slow=True)

    def _read(
        self, uploads: Sequence[Upload], key: str | None, language: str | None
    ) -> tuple[FormFile, dict[MediaFile, Upload]]:
        if not uploads:
            raise BadContent('No form came. Send it as the part "file" of a multipart request, or as the JSON body.')
        main, media = form_and_media(uploads, self._limits)
        self._limits.check("file_bytes", main.size, "The form file")
        file = read_form_file(
            main.read(), filename=main.name, key=key, language=language, media=media, limits=self._limits
        )
        if file.itemsets:
            media.append(Upload.of(ITEMSETS_FILE, "text/csv", file.itemsets))
        return file, {_medium(upload): upload for upload in media}

    def _publish(
        self, tx: Transaction, owner_id: int, previous: StoredForm | None, file: FormFile, media: list[MediaFile]
    ) -> FormVersion:
        earlier = forms.definition(tx, previous.id, previous.version) if previous else None
        issued_numbers = forms.issued_numbers(tx, previous) if previous else IssuedNumbers()
        form = number_form(bind_models(tx, owner_id, keep_keys(file.form, earlier)), issued_numbers)
        form = bind_label(form, earlier)
        # Media stay with a form until others of the same name replace them.
        kept = {medium.name: medium for medium in forms.newest(tx, previous).media} if previous else {}
        added = {each.name: each for each in media if each.name not in kept or kept[each.name].md5 != each.md5}
        if previous and earlier:
            same = replace(form, label=earlier.label) == earlier
            if same and not added and file.xform == forms.xform(tx, previous.id, previous.version):
                return FormVersion(previous, previous.version, earlier)
            _check_destinations(tx, previous, earlier, form)
        all_media = tuple((kept | added).values())
        stored = forms.add_version(
            tx, owner_id, previous, form, issued_numbers, file.xform, all_media, self._clock.now()
        )
        files.add(tx, stored.id, None, (medium.id for medium in added.values()))
        return FormVersion(stored, stored.version, form)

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

    async def remove(self, caller: Caller, name: str, *, with_submissions: bool) -> None:
        def remove(tx: Transaction) -> None:
            form = find_form(tx, caller, name)
            if not with_submissions and (count := submissions.count(tx, form.id)):
                raise Conflict(
                    f"The form {quoted(form.key)} has submissions ({count:,}). "
                    "To erase them with it, add ?erase=true, or --erase on the command line."
                )
            for destination in destinations.of_form(tx, form.id):
                controls.remove_destination(tx, destination, self._clock.now())
            files.erase_of_form(tx, form.id)
            forms.remove(tx, form.id)

        await erase(self._store, caller.owner_id, remove, slow=True)


def _medium(upload: Upload) -> MediaFile:
    md5 = hashlib.md5(upload.read(), usedforsecurity=False).hexdigest()
    return MediaFile(upload.id, PureWindowsPath(upload.name).name, upload.type, upload.size, md5)


def _check_destinations(tx: Transaction, stored: StoredForm, earlier: Form, form: Form) -> None:
    for destination in destinations.of_form(tx, stored.id):
        dropped = (key for key in destination.settings.only or () if key in earlier.by_key and key not in form.by_key)
        if part := next(iter([*dropped_parts(destination.condition, earlier, form), *dropped]), None):
            raise Conflict(
                f"This version drops {part}, which destination {destination.id} ({destination.settings.url}) uses. "
                "Change that destination first, or keep the part."
            )
