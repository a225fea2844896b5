"""Forms and their versions."""

import hashlib
import secrets
from pathlib import PureWindowsPath
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import bindparam, delete, func, select

from formrelay.base.errors import NotFound
from formrelay.base.keys import digest
from formrelay.forms.model import Form
from formrelay.forms.numbering import IssuedNumbers
from formrelay.forms.outline import Outline
from formrelay.forms.uploads import Upload
from formrelay.store.engine.pages import Page, Paging, read_page
from formrelay.store.engine.transaction import Statement, Transaction, by, columns_of, inserting, updating
from formrelay.store.schema import destinations, files, form_versions, forms, metadata, submission_keys, submissions

_LARGE_DEFINITION_BYTES = 32 * 1024


class StoredForm(Struct, frozen=True):
    id: int
    owner_id: int
    key: str
    name: str
    version: int  # the newest
    created_at: int


class MediaFile(Struct, frozen=True):
    """A file that a form needs on a phone."""

    id: str
    name: str
    type: str | None
    size: int
    md5: str


class Version(Struct, frozen=True):
    version: int
    source_version: str | None
    created_at: int
    xform_md5: str | None  # None if there is nothing that a phone could fill in
    served_version: str | None  # the version string that phones know it by
    media: tuple[MediaFile, ...]
    phone_problems: tuple[str, ...]
    missing_media: tuple[str, ...]


class Offer(Struct, frozen=True):
    """What phones get of one version, or why they get nothing."""

    xform: bytes | None
    served_version: str | None
    phone_problems: tuple[str, ...]
    missing_media: tuple[str, ...]


def _version(*row: Any) -> Version:
    *plain, media, problems, missing = row
    lists = (msgspec.json.decode(each or b"[]") for each in (media, problems, missing))
    return msgspec.convert(dict(zip(Version.__struct_fields__, (*plain, *lists), strict=True)), Version)


_COLUMNS = columns_of(StoredForm, forms)
_LIVE = select(*_COLUMNS).where(forms.c.version > 0)
_ONE_VERSION = by(form_versions, "form_id", "version")
_VERSIONS = select(*columns_of(Version, form_versions))
_ADD = Statement(
    inserting(forms, "owner_id", "key", "key_digest", "name", "version", "created_at").returning(*_COLUMNS)
)
_ADVANCE = Statement(updating(forms, "name", "version").where(*by(forms, "id")).returning(*_COLUMNS))
_ADD_VERSION = Statement(inserting(form_versions, *form_versions.c.keys()))
_GET = Statement(_LIVE.where(*by(forms, "id", "owner_id")))
_BY_KEY = Statement(_LIVE.where(*by(forms, "owner_id", "key_digest")))
_OF_OWNER = Statement(_LIVE.where(*by(forms, "owner_id")).order_by(forms.c.id))
_DEFINITION = Statement(select(form_versions.c.definition).where(*_ONE_VERSION))
_ISSUED_NUMBERS = Statement(select(form_versions.c.issued_numbers).where(*_ONE_VERSION))
_XFORM = Statement(select(form_versions.c.xform).where(*_ONE_VERSION))
_ORIGINAL_FILE = Statement(select(form_versions.c.file_name, form_versions.c.file).where(*_ONE_VERSION))
_NEWEST = Statement(_VERSIONS.where(*_ONE_VERSION))
_HISTORY = Statement(_VERSIONS.where(*by(form_versions, "form_id")).order_by(form_versions.c.version))
_CALLED = Statement(select(func.max(form_versions.c.version)).where(*by(form_versions, "form_id", "source_version")))
_SERVED_AS = Statement(select(func.max(form_versions.c.version)).where(*by(form_versions, "form_id", "served_version")))
_UNCHECKED = Statement(
    select(forms.c.owner_id, form_versions.c.form_id, form_versions.c.version)
    .join_from(forms, form_versions)
    .where(form_versions.c.xform_md5.is_not(None), form_versions.c.phone_problems.is_(None))
)
_RECORD_CHECK = Statement(
    updating(form_versions, "served_version", "phone_problems", "missing_media").where(*_ONE_VERSION)
)
_REMOVE_PARTS = [
    Statement(delete(table).where(key.parent == bindparam("id")))
    for table in metadata.sorted_tables
    for key in table.foreign_keys
    if key.references(forms) and table not in (form_versions, submissions, submission_keys, files, destinations)
]
_MARK_REMOVED = Statement(updating(forms, "key_digest").values(key="", name="", version=0).where(*by(forms, "id")))
_REMOVED = Statement(select(forms.c.owner_id, forms.c.id).where(forms.c.version == 0))
_FIRST_VERSION = Statement(select(func.min(form_versions.c.version)).where(*by(form_versions, "form_id")))
_DELETE_VERSION = Statement(delete(form_versions).where(*_ONE_VERSION))
_DELETE = Statement(delete(forms).where(*by(forms, "id")))


def get(tx: Transaction, owner_id: int, form_id: int) -> StoredForm | None:
    return tx.row(StoredForm, _GET, id=form_id, owner_id=owner_id)


def check_exists(tx: Transaction, form: StoredForm) -> None:
    """Check that a form still exists, for a change that was prepared outside its transaction."""
    if get(tx, form.owner_id, form.id) is None:
        raise NotFound("The form has just been removed.")


def by_key(tx: Transaction, owner_id: int, key: str) -> StoredForm | None:
    return tx.row(StoredForm, _BY_KEY, owner_id=owner_id, key_digest=digest(key))


def of_owner(tx: Transaction, owner_id: int) -> list[StoredForm]:
    return tx.rows(StoredForm, _OF_OWNER, owner_id=owner_id)


def page(tx: Transaction, owner_id: int, form_id: int | None, paging: Paging) -> Page[StoredForm]:
    query = _LIVE.where(forms.c.owner_id == owner_id)
    return read_page(tx, StoredForm, query.where(forms.c.id == form_id) if form_id else query, forms.c.id, paging)


def definition(tx: Transaction, form_id: int, version: int) -> Form:
    if isinstance(form := tx.form_cache.get((form_id, version, Form)), Form):
        return form
    stored = tx.value(_DEFINITION, form_id=form_id, version=version)
    if stored is None:
        raise NotFound(f"The form has no version {version}.")
    form = msgspec.json.decode(stored, type=Form)
    tx.form_cache.put((form_id, version, Form), form, len(stored))
    return form


def definitions(tx: Transaction, form: StoredForm) -> list[Form]:
    """Every version, newest first."""
    earlier = (_earlier(tx, form.id, version) for version in range(form.version - 1, 0, -1))
    return [definition(tx, form.id, form.version), *earlier]


def _earlier(tx: Transaction, form_id: int, version: int) -> Form:
    kept = tx.form_cache.get((form_id, version, Outline)) or tx.form_cache.get((form_id, version, Form))
    if kept is None:
        stored = tx.value(_DEFINITION, form_id=form_id, version=version)
        if stored is None or len(stored) < _LARGE_DEFINITION_BYTES:
            return definition(tx, form_id, version)
        kept = Outline(stored)
        tx.form_cache.put((form_id, version, Outline), kept, kept.size)
    return kept.form() if isinstance(kept, Outline) else kept


def original_file(tx: Transaction, form_id: int, version: int) -> tuple[str | None, bytes | None]:
    [(name, content)] = tx.tuples(_ORIGINAL_FILE, form_id=form_id, version=version)
    return name, content


def issued_numbers(tx: Transaction, form: StoredForm) -> IssuedNumbers:
    return msgspec.json.decode(tx.value(_ISSUED_NUMBERS, form_id=form.id, version=form.version), type=IssuedNumbers)


def xform(tx: Transaction, form_id: int, version: int) -> bytes | None:
    stored: bytes | None = tx.value(_XFORM, form_id=form_id, version=version)
    return stored


def newest(tx: Transaction, form: StoredForm) -> Version:
    return tx.rows(_version, _NEWEST, form_id=form.id, version=form.version)[0]


def history(tx: Transaction, form_id: int) -> list[Version]:
    return tx.rows(_version, _HISTORY, form_id=form_id)


def unchecked(tx: Transaction) -> list[tuple[int, int, int]]:
    """The owner, form and number of each version whose XForm was stored without being checked for phones."""
    return tx.tuples(_UNCHECKED)


def record_check(tx: Transaction, form_id: int, version: int, offer: Offer) -> None:
    tx.run(
        _RECORD_CHECK,
        form_id=form_id,
        version=version,
        served_version=offer.served_version,
        phone_problems=msgspec.json.encode(offer.phone_problems),
        missing_media=msgspec.json.encode(offer.missing_media),
    )


def version_called(tx: Transaction, form: StoredForm, source_version: str | None) -> int:
    """The newest version that its tool calls `source_version`, or the newest of all."""
    called = source_version and tx.value(_CALLED, form_id=form.id, source_version=source_version)
    return called or form.version


def version_served_as(tx: Transaction, form: StoredForm, version_string: str | None) -> int:
    """The newest version that phones got under this string, which may be none; or else `version_called`."""
    served = tx.value(_SERVED_AS, form_id=form.id, served_version=version_string or "")
    return served or version_called(tx, form, version_string)


def add_version(
    tx: Transaction,
    owner_id: int,
    previous: StoredForm | None,
    form: Form,
    numbers: IssuedNumbers,
    offer: Offer,
    media: tuple[MediaFile, ...],
    now: int,
    original: Upload | None = None,
) -> StoredForm:
    if previous:
        [stored] = tx.rows(StoredForm, _ADVANCE, id=previous.id, name=form.name, version=previous.version + 1)
    else:
        names = {"key": form.key, "key_digest": digest(form.key), "name": form.name}
        [stored] = tx.rows(StoredForm, _ADD, owner_id=owner_id, version=1, created_at=now, **names)
    tx.run(
        _ADD_VERSION,
        form_id=stored.id,
        version=stored.version,
        source_version=form.source_version,
        created_at=now,
        xform_md5=offer.xform and hashlib.md5(offer.xform, usedforsecurity=False).hexdigest(),
        media=msgspec.json.encode(media),
        issued_numbers=msgspec.json.encode(numbers),
        definition=msgspec.json.encode(form),
        xform=offer.xform,
        served_version=offer.served_version,
        phone_problems=msgspec.json.encode(offer.phone_problems),
        missing_media=msgspec.json.encode(offer.missing_media),
        file_name=PureWindowsPath(original.name).name.replace("\0", "") or None if original else None,
        file=original.read() if original else None,
    )
    return stored


def remove(tx: Transaction, form_id: int) -> None:
    """Remove a form and free its key. Its versions, submissions and files can be vast, so they stay for now."""
    for statement in _REMOVE_PARTS:
        tx.run(statement, id=form_id)
    tx.run(_MARK_REMOVED, id=form_id, key_digest=secrets.token_bytes(32))
    tx.effects.erased = True


def removed(tx: Transaction) -> list[tuple[int, int]]:
    """The owner and the id of each removed form that still has a row."""
    return tx.tuples(_REMOVED)


def delete_a_version(tx: Transaction, form_id: int) -> bool:
    """Delete one version of a removed form, or its own row after the last. Returns whether more is left."""
    tx.form_cache.discard(lambda key: key[0] == form_id)
    tx.effects.erased = True
    if version := tx.value(_FIRST_VERSION, form_id=form_id):
        tx.run(_DELETE_VERSION, form_id=form_id, version=version)
        return True
    tx.run(_DELETE, id=form_id)
    return False
