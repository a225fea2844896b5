"""Adds versions that are older than a form's newest, so that old records can be read with their own.

The highest number is always the newest version. So the earlier ones get the next numbers, and in the same transaction
the newest is stored again after them, as it is.
"""

from collections.abc import Sequence

from formrelay.formats.form_file import keep_keys
from formrelay.forms.label import bind_label
from formrelay.forms.model import Form
from formrelay.forms.numbering import number_form
from formrelay.forms.renames import follow_renames
from formrelay.forms.uploads import Upload
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import forms
from formrelay.store.queries.forms import Offer, StoredForm

_NOT_OFFERED = Offer(None, None, ("This earlier version is kept only to read the records that were made on it.",), ())


def add_earlier_versions(tx: Transaction, stored: StoredForm, earlier: Sequence[tuple[Form, Upload]], now: int) -> None:
    """`earlier` holds each version with the file that it was read from."""
    versions, numbers = list(forms.definitions(tx, stored)), forms.issued_numbers(tx, stored)
    newest, listed = versions[0], forms.newest(tx, stored)
    offer = Offer(
        forms.xform(tx, stored.id, stored.version), listed.served_version, listed.phone_problems, listed.missing_media
    )
    name, content = forms.original_file(tx, stored.id, stored.version)
    for read, file in earlier:
        form = bind_label(number_form(follow_renames(keep_keys(read, newest), versions, {}), numbers), newest)
        stored = forms.add_version(tx, stored.owner_id, stored, form, numbers, _NOT_OFFERED, (), now, file)
        versions.insert(1, form)
    original = Upload.of(name or "", None, content) if content else None
    forms.add_version(tx, stored.owner_id, stored, newest, numbers, offer, listed.media, now, original)
