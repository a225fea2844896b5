"""Works out the version that a file would become, and what publishing it would change."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import asdict, replace

from formrelay.app.forms.affected_destinations import AffectedDestination, affected, refuse_dropped_parts
from formrelay.app.forms.lookups import bind_models
from formrelay.app.forms.offers import next_offer, on_phones
from formrelay.app.forms.uploaded_form import UploadedForm
from formrelay.base.errors import Conflict, quoted
from formrelay.formats.form_file import keep_keys
from formrelay.forms.differences import Differences, differences
from formrelay.forms.label import bind_label
from formrelay.forms.model import Form, Question
from formrelay.forms.numbering import IssuedNumbers, number_form
from formrelay.forms.renames import follow_renames
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import destinations, forms
from formrelay.store.queries.forms import MediaFile, Offer, StoredForm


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
    phone_problems: list[str]  # why phones would not get it
    phone_version: int | None  # the version that they have now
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
    offer: Offer
    on_phones: int | None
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
            missing_media=list(self.offer.missing_media),
            phone_problems=list(self.offer.phone_problems),
            phone_version=self.on_phones,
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
    media = tuple((kept | added).values())
    offer, changed, touched = next_offer(tx, stored, file, media), True, []
    history = forms.history(tx, stored.id) if stored else []
    if stored and earlier:
        offered = forms.xform(tx, stored.id, stored.version), history[-1].phone_problems
        changed = not _is_same(form, earlier) or bool(added) or (offer.xform, offer.phone_problems) != offered
        touched = _affected(tx, stored, earlier, form)
    served = on_phones(history)
    return NextVersion(
        uploaded=uploaded,
        stored=stored,
        earlier=earlier,
        form=form,
        issued_numbers=issued_numbers,
        media=media,
        new_media=list(added.values()),
        offer=offer,
        on_phones=served.version if served else None,
        changed=changed,
        destinations=touched,
    )


def still_next(tx: Transaction, owner_id: int, prepared: NextVersion) -> NextVersion | None:
    """Bring up to date a version that was worked out in an earlier transaction. None if it must be worked out again."""
    stored, form = forms.by_key(tx, owner_id, prepared.form.key), prepared.form
    if stored != prepared.stored or bind_models(tx, owner_id, form) != form:
        return None
    if stored and prepared.earlier:
        return replace(prepared, destinations=_affected(tx, stored, prepared.earlier, form))
    return prepared


def _affected(tx: Transaction, stored: StoredForm, earlier: Form, form: Form) -> list[AffectedDestination]:
    return [found for each in destinations.of_form(tx, stored.id) if (found := affected(each, earlier, form))]


def _is_same(form: Form, earlier: Form) -> bool:
    if earlier.groups is None:  # it was stored without its groups and instance name, so they are no change
        form = replace(form, questions=_ungrouped(form.questions), groups=None, instance_name="")
    return replace(form, label=earlier.label) == earlier


def _ungrouped(questions: tuple[Question, ...]) -> tuple[Question, ...]:
    return tuple(replace(each, group=None, questions=_ungrouped(each.questions)) for each in questions)
