"""Works out the version that a file would become, and what publishing it would change."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import asdict, replace

from formrelay.app.forms.affected_destinations import AffectedDestination, affected, refuse_dropped_parts
from formrelay.app.forms.lookups import bind_models
from formrelay.app.forms.uploaded_form import UploadedForm
from formrelay.base.errors import Conflict, quoted
from formrelay.formats.form_file import keep_keys
from formrelay.forms.differences import Differences, differences
from formrelay.forms.label import bind_label
from formrelay.forms.model import Form
from formrelay.forms.numbering import IssuedNumbers, number_form
from formrelay.forms.renames import follow_renames
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import destinations, forms
from formrelay.store.queries.forms import MediaFile, StoredForm


class Changes(Differences, kw_only=True):
    """What publishing a file would do."""

    id: int | None  # the SurveyID; None for a new form
    key: str
    name: str
    version: int  # that the form would then be at
    changed: bool
    language: str | None
    dropped_language: str | None  # the one that the form is read in now, if the file lacks it
    new_media: list[str]
    missing_media: list[str]
    destinations: list[AffectedDestination]
    needs_confirmation: bool


class NextVersion(Struct, frozen=True):
    uploaded: UploadedForm
    stored: StoredForm | None  # as it is now
    earlier: Form | None
    form: Form
    issued_numbers: IssuedNumbers
    media: tuple[MediaFile, ...]
    new_media: list[MediaFile]
    changed: bool
    destinations: list[AffectedDestination]

    def require_no_confirmation(self) -> None:
        refuse_dropped_parts(self.destinations)
        if language := self.uploaded.dropped_language:
            raise Conflict(
                f"The form is read in {quoted(language)}, which this file lacks. Name another with --language. "
                "To use the file's default, add --confirm (in the API, confirm=true)."
            )

    def changes(self) -> Changes:
        stored_media = {medium.name for medium in self.media}
        return Changes(
            **asdict(differences(self.earlier, self.form)),
            id=self.stored.id if self.stored else None,
            key=self.form.key,
            name=self.form.name,
            version=(self.stored.version if self.stored else 0) + self.changed,
            changed=self.changed,
            language=self.form.language,
            dropped_language=self.uploaded.dropped_language,
            new_media=[medium.name for medium in self.new_media],
            missing_media=[name for name in self.uploaded.file.needed_media if name not in stored_media],
            destinations=self.destinations,
            needs_confirmation=bool(self.uploaded.dropped_language) or any(each.dropped for each in self.destinations),
        )


def next_version(
    tx: Transaction, owner_id: int, stored: StoredForm | None, uploaded: UploadedForm, renamed: Mapping[str, str]
) -> NextVersion:
    versions = forms.definitions(tx, stored) if stored else []
    earlier, file = versions[0] if versions else None, uploaded.file
    issued_numbers = forms.issued_numbers(tx, stored) if stored else IssuedNumbers()
    form = follow_renames(keep_keys(file.form, earlier), versions, renamed)
    form = bind_label(number_form(bind_models(tx, owner_id, form), issued_numbers), earlier)
    # Media stay with a form until others of the same name replace them.
    kept = {medium.name: medium for medium in forms.newest(tx, stored).media} if stored else {}
    added = {each.name: each for each in uploaded.media if each.name not in kept or kept[each.name].md5 != each.md5}
    changed, touched = True, []
    if stored and earlier:
        same = replace(form, label=earlier.label) == earlier
        changed = not same or bool(added) or file.xform != forms.xform(tx, stored.id, stored.version)
        touched = [found for each in destinations.of_form(tx, stored.id) if (found := affected(each, earlier, form))]
    media = tuple((kept | added).values())
    return NextVersion(uploaded, stored, earlier, form, issued_numbers, media, list(added.values()), changed, touched)
