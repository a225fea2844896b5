"""Decides what phones are offered of a form, and under which version string.

ODK Collect knows a form by its id and version string. Given other content under a string that it has, it drops the old
form from under its drafts. Records name their version by that string too.
"""

from collections.abc import Sequence
from functools import partial
from itertools import chain, count

from formrelay.formats.form_file import FormFile
from formrelay.formats.xforms.phones import needed_media, parse_served, phone_problems, with_version
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import forms
from formrelay.store.queries.forms import MediaFile, Offer, StoredForm, Version


def on_phones(history: Sequence[Version]) -> Version | None:
    """The last version that works on a phone. None also if the form has since become one that is not for phones."""
    last = next((each for each in reversed(history) if not each.phone_problems), None)
    return last if last and last.xform_md5 else None


def next_offer(tx: Transaction, stored: StoredForm | None, file: FormFile, media: Sequence[MediaFile]) -> Offer:
    missing = _missing(file.needed_media, media)
    if file.xform is None:
        return Offer(None, None, file.phone_problems, missing)
    wanted = file.form.source_version or ""
    history = forms.history(tx, stored.id) if stored else []
    current = on_phones(history)
    if stored and current and current.source_version == file.form.source_version:
        xform, string = forms.xform(tx, stored.id, current.version), current.served_version
        if xform and with_version(xform, string) == with_version(file.xform, string):
            return Offer(xform, string, (), missing)
    used = {each.served_version for each in history}
    own = (f"{wanted}-{number}" if wanted else str(number) for number in count(len(history) + 1))
    string = next(each for each in chain([wanted], own) if each not in used)
    return Offer(file.xform if string == wanted else with_version(file.xform, string), string, (), missing)


async def check_stored_xforms(database: Database) -> None:
    """Check the XForms that an upgrade or an old backup has brought. A migration must not depend on today's checks."""
    for owner_id, form_id, number in await database.read(forms.unchecked, slow=True):
        if offer := await database.read(partial(_checked_offer, form_id, number), slow=True):
            await database.write(owner_id, partial(forms.record_check, form_id=form_id, version=number, offer=offer))


def _checked_offer(form_id: int, number: int, tx: Transaction) -> Offer | None:
    """Only a version that no phone can open is withdrawn. One with a lesser fault may be in use."""
    xform = forms.xform(tx, form_id, number)
    version = next((each for each in forms.history(tx, form_id) if each.version == number), None)
    if xform is None or version is None:  # the form has just been removed
        return None
    root = parse_served(xform)
    problems = tuple(each.by_line() for each in phone_problems(root) if each.on_opening)
    string = None if problems else version.served_version
    return Offer(xform, string, problems, _missing(needed_media(root), version.media))


def _missing(needed: Sequence[str], media: Sequence[MediaFile]) -> tuple[str, ...]:
    held = {medium.name for medium in media}
    return tuple(name for name in needed if name not in held)
