"""Reads an uploaded form with what it takes over from its newest version: the language, and lists of choices."""

import hashlib
from collections.abc import Sequence
from pathlib import PureWindowsPath

from msgspec import Struct
from msgspec.structs import replace

from formrelay.app.access import Caller
from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits
from formrelay.base.threads import run_in_thread
from formrelay.formats.form_file import ITEMSETS_FILE, FormFile, form_and_media, read_form_file
from formrelay.forms.uploads import Upload
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import forms
from formrelay.store.queries.forms import MediaFile, StoredForm

_LISTS = (".csv", ".xml", ".geojson")


class Inherited(Struct, frozen=True):
    """What an upload leaves unsaid, and the form's newest version has."""

    language: str | None = None
    lists: tuple[MediaFile, ...] = ()


class UploadedForm(Struct, frozen=True):
    original: Upload
    file: FormFile
    media: dict[MediaFile, Upload]
    asked_language: str | None
    inherited: Inherited = Inherited()
    dropped_language: str | None = None  # an inherited one that the file lacks

    def is_read_for(self, tx: Transaction, stored: StoredForm | None) -> bool:
        """False if a version with another language or other lists has been published since this was read."""
        return self.inherited == inherited_by(tx, stored, self)


async def read_uploaded_form(
    store: Store, caller: Caller, uploads: Sequence[Upload], key: str | None, language: str | None, limits: Limits
) -> UploadedForm:
    """One upload is the form, and the others are its media."""
    if not uploads:
        raise BadContent('No form came. Send it as the part "file" of a multipart request, or as the JSON body.')
    original, media = await run_in_thread(lambda: form_and_media(uploads, limits))
    limits.check("file_bytes", original.size, "The form file")

    def read(read_in: str | None, lists: Sequence[Upload] = ()) -> UploadedForm:
        file = read_form_file(
            original.read(), filename=original.name, key=key, language=read_in, media=[*lists, *media], limits=limits
        )
        if read_in and file.form.source != "json":
            file = replace(file, form=replace(file.form, language=read_in))
        made = [Upload.of(ITEMSETS_FILE, "text/csv", file.itemsets)] if file.itemsets else []
        return UploadedForm(original, file, {_medium(upload): upload for upload in (*media, *made)}, language)

    # Only the file can say which form it is, so it is read alone first.
    alone = await run_in_thread(lambda: read(language))

    def inherit(tx: Transaction) -> Inherited:
        stored = forms.by_key(tx, caller.owner_id, alone.file.form.key)
        caller.check_form(stored.id if stored else None)
        return inherited_by(tx, stored, alone)

    inherited = await store.database.read(inherit, slow=True)
    if inherited == Inherited():
        return alone
    lists = [
        Upload.of(each.name, each.type, b"".join([chunk async for chunk in store.files.read(each.id)]))
        for each in inherited.lists
    ]

    def read_again() -> UploadedForm:
        try:
            return replace(read(language or inherited.language, lists), inherited=inherited)
        except BadContent:
            if inherited.language is None:
                raise
        return replace(read(None, lists), inherited=inherited, dropped_language=inherited.language)

    return await run_in_thread(read_again)


def inherited_by(tx: Transaction, stored: StoredForm | None, uploaded: UploadedForm) -> Inherited:
    if stored is None or uploaded.file.form.source == "json":
        return Inherited()
    sent = {medium.name for medium in uploaded.media}
    kept = (each for each in forms.newest(tx, stored).media if each.name not in sent)
    return Inherited(
        None if uploaded.asked_language else forms.definition(tx, stored.id, stored.version).language,
        tuple(each for each in kept if each.name.lower().endswith(_LISTS)),
    )


def _medium(upload: Upload) -> MediaFile:
    md5 = hashlib.md5(upload.read(), usedforsecurity=False).hexdigest()
    return MediaFile(upload.id, PureWindowsPath(upload.name).name, upload.type, upload.size, md5)
