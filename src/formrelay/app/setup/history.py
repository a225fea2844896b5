"""Carries a form's versions from one server to another, exactly as they were published.

Reading their files again would not give the same keys and numbers: a version also depends on its renames, its label,
a source's review question and the release that read it, and some were stored without their files.
"""

import hashlib
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from formrelay.app.access import Caller
from formrelay.app.activity import record
from formrelay.base.errors import BadContent, Conflict
from formrelay.base.exact_json import Number, number_or_text
from formrelay.base.limits import Limits
from formrelay.formats.xforms.xml_input import parse_xml
from formrelay.forms.model import Form, Question
from formrelay.forms.numbering import IssuedNumbers, number_form
from formrelay.forms.rules import check_form
from formrelay.forms.uploads import Upload
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import files, forms, models
from formrelay.store.queries.forms import MediaFile, Offer, Version


class Published(Struct, frozen=True, forbid_unknown_fields=True):
    """What a server made of a version's files. Users keep it as JSON, so today's fields must stay readable."""

    files_digest: str  # tells whether the file or the media have been edited since
    has_file: bool
    file_name: str | None
    media_types: dict[str, str | None]
    served_version: str | None
    phone_problems: tuple[str, ...]
    missing_media: tuple[str, ...]
    form: Form  # without the numbers of its data models, which each server gives


class CarriedVersion(Struct, frozen=True):
    published: Published
    file: Upload
    media: dict[MediaFile, Upload]
    xform: bytes | None
    is_edited: bool

    def is_stored_as(self, form: Form, version: Version) -> bool:
        same_media = {(each.name, each.md5) for each in self.media} == {(each.name, each.md5) for each in version.media}
        same_xform = version.xform_md5 == (self.xform and _md5(self.xform))
        return with_model_ids(form, {}) == self.published.form and same_xform and (same_media or self.is_edited)


def files_digest(file: bytes, media_md5: Mapping[str, str]) -> str:
    return hashlib.sha256(file + msgspec.json.encode(sorted(media_md5.items()))).hexdigest()


def with_model_ids(form: Form, ids: Mapping[str, int]) -> Form:
    def bound(question: Question) -> Question:
        inner = tuple(map(bound, question.questions))
        return replace(question, model_id=ids.get(question.model or "", 0), questions=inner)

    return replace(form, questions=tuple(map(bound, form.questions)))


def read_version(
    content: bytes, file: Upload, media: Sequence[Upload], xform: bytes | None, numbers: IssuedNumbers, limits: Limits
) -> CarriedVersion:
    """Read and check a `Published`. `numbers` holds those of the versions before it, and gets its own."""
    limits.check("file_bytes", max(len(content), file.size, len(xform or b"")), "The form file")
    try:
        published = msgspec.json.decode(content, type=Published)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadContent(f"It is not as the export wrote it ({error}). Export it again.") from None
    form = published.form
    check_form(form, limits)
    if number_form(form, numbers) != form:
        raise BadContent("Its numbers do not follow from the versions before it. Keep them all, in their order.")
    if not _has_sound_parts(form) or "\0" in (published.file_name or "") + (published.served_version or ""):
        raise BadContent("It is not as the export wrote it. Export it again.")
    if xform is not None:
        parse_xml(xform, limits)
    typed = (replace(each, type=published.media_types.get(each.name, each.type)) for each in media)
    listed = {MediaFile(each.id, each.name, each.type, each.size, _md5(each.read())): each for each in typed}
    is_edited = published.files_digest != files_digest(file.read(), {each.name: each.md5 for each in listed})
    return CarriedVersion(published, file, listed, xform, is_edited)


def _has_sound_parts(form: Form) -> bool:
    """Whether the parts that the readers of form files make right by themselves are right."""
    groups, questions = form.groups or (), form.reading_order
    columns = [column for each in questions for column in each.columns]
    options = [
        *(part for each in questions for part in each.options),
        *(part for each in columns for part in each.options),
    ]
    numbers = [
        *(each.weight for each in options),
        *(each.weight for each in columns),
        *(each.total for each in questions),
    ]
    return (
        all(group.parent is None or 0 <= group.parent < at for at, group in enumerate(groups))
        and all(each.group is None or 0 <= each.group < len(groups) for each in questions)
        and all(each.type == "REPEAT" or not each.questions for each in questions)
        and all(each is None or isinstance(number_or_text(each), Number) for each in numbers)
    )


def new_media(carried: Sequence[CarriedVersion], history: Sequence[Version]) -> list[Upload]:
    """The media of some versions that are not stored yet, each once."""
    held = {(each.name, each.md5) for version in history for each in version.media}
    uploads = {(each.name, each.md5): upload for version in carried for each, upload in version.media.items()}
    return [upload for key, upload in uploads.items() if key not in held]


def add_versions(
    tx: Transaction, caller: Caller, carried: Sequence[CarriedVersion], after: int, uploads: Sequence[Upload], now: int
) -> None:
    """Add versions to a form that is at version `after`, or is new if that is 0. `uploads` are their `new_media`."""
    stored = forms.by_key(tx, caller.owner_id, carried[0].published.form.key)
    if (stored.version if stored else 0) != after:
        raise Conflict("Another version of the form was published just now.")
    numbers = forms.issued_numbers(tx, stored) if stored else IssuedNumbers()
    new_ids = {upload.id for upload in uploads}
    known = [each for version in (forms.history(tx, stored.id) if stored else ()) for each in version.media]
    known += [each for version in carried for each in version.media if each.id in new_ids]
    by_content = {(each.name, each.md5): each for each in known}
    for version in carried:
        published = version.published
        used = {each.model for each in published.form.reading_order if each.model}
        ids = {key: model.id for key in used if (model := models.by_key(tx, caller.owner_id, key))}
        form = number_form(with_model_ids(published.form, ids), numbers)
        offer = Offer(version.xform, published.served_version, published.phone_problems, published.missing_media)
        media = tuple(replace(by_content[each.name, each.md5], type=each.type) for each in version.media)
        has_file = published.has_file and not version.is_edited
        original = replace(version.file, name=published.file_name or "") if has_file else None
        action = "changed" if stored else "added"
        stored = forms.add_version(tx, caller.owner_id, stored, form, numbers, offer, media, now, original)
        record(tx, caller, now, action, "form", stored.id, stored.name, f"version {stored.version}, from a set-up")
    assert stored
    files.add(tx, stored.id, None, new_ids)


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()
