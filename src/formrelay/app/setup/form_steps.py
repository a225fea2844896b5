"""Works out which versions a form lacks."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from formrelay.app.access import Caller
from formrelay.app.forms.publishing import Forms
from formrelay.app.forms.uploaded_form import UploadedForm, inherited_by
from formrelay.app.setup.document import FormEntry, VersionEntry
from formrelay.app.setup.history import CarriedVersion, add_versions, new_media, read_version
from formrelay.app.setup.steps import Change, Step, concerning, file_at
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits
from formrelay.base.threads import run_in_thread
from formrelay.formats.form_file import FormFile, keep_keys
from formrelay.forms.label import bind_label, show_label
from formrelay.forms.model import Form
from formrelay.forms.numbering import IssuedNumbers, number_form
from formrelay.forms.renames import follow_renames
from formrelay.forms.uploads import Upload
from formrelay.store.engine.transaction import Transaction
from formrelay.store.files.changes import write_with_files
from formrelay.store.opening import Store
from formrelay.store.queries import forms, sources
from formrelay.store.queries.forms import StoredForm, Version


class FormPlan(NamedTuple):
    steps: list[Step]
    versions: list[Form]  # that the form has after them, newest first


class FormSteps:
    def __init__(
        self,
        store: Store,
        publishing: Forms,
        clock: Clock,
        limits: Limits,
        caller: Caller,
        uploads: Mapping[str, Upload],
    ) -> None:
        self._store = store
        self._forms = publishing
        self._clock = clock
        self._limits = limits
        self._caller = caller
        self._uploads = uploads

    async def plan(self, entry: FormEntry, stored: StoredForm | None) -> FormPlan:
        def read(tx: Transaction) -> tuple[list[Form], list[Version], bool]:
            if stored is None:
                return [], [], False
            return forms.definitions(tx, stored), forms.history(tx, stored.id), bool(sources.of_form(tx, stored.id))

        versions, history, has_source = await self._store.database.read(read, slow=True)
        carried = await run_in_thread(lambda: self._carried(entry))
        pairs = zip(carried, reversed(versions), history, strict=False)
        has_same_start = await run_in_thread(lambda: all(each.is_stored_as(form, row) for each, form, row in pairs))
        steps, lacking = [], carried[len(history) :] if has_same_start else []
        if lacking:
            first, last = len(history) + 1, len(carried)
            detail = f"version {last}" if first == last else f"versions {first} to {last}"
            change = Change("change" if stored else "add", "form", entry.key, detail=detail)
            steps.append(Step(change, partial(self._add, lacking, history)))
            versions = [*(each.published.form for each in reversed(lacking)), *versions]

        newest, renamed = entry.versions[-1], entry.versions[-1].renamed
        if newest.published is None or carried[-1].is_edited:
            language = newest.language or (carried[-1].published.form.language if carried else None)
            draft = partial(self._draft_of_file, entry.key, newest, language)
            detail = f"a new version from {newest.file}"
        elif lacking or carried[-1].is_stored_as(versions[0], history[-1]):
            return FormPlan(steps, versions)
        elif has_source:
            kept = Change("keep", "form", entry.key, detail="its source has published other versions here")
            return FormPlan([Step(kept)], versions)
        else:
            draft = partial(self._draft_of_published, carried[-1], stored)
            renamed = _renames(carried[-1].published.form, versions[0]) | renamed
            detail = "a new version. It has other versions here than in the files, so its numbers may differ"

        uploaded = await draft()
        form = await run_in_thread(lambda: _as_next(uploaded.file.form, versions, renamed))
        if versions and not lacking and await self._is_no_change(uploaded, renamed):
            return FormPlan([], versions)

        async def publish() -> None:
            await self._forms.publish(self._caller, await draft(), renamed, confirm=True)

        steps.append(Step(Change("change" if versions else "add", "form", entry.key, detail=detail), publish))
        return FormPlan(steps, [form, *versions])

    async def _is_no_change(self, uploaded: UploadedForm, renamed: Mapping[str, str]) -> bool:
        try:
            return not (await self._forms.changes(self._caller, uploaded, renamed)).changed
        except BadContent:  # it needs a data model or a column that the set-up has yet to load
            return False

    def _files(self, version: VersionEntry) -> tuple[Upload, list[Upload]]:
        file = replace(file_at(self._uploads, version.file), name=PurePosixPath(version.file).name)
        media = [(name, file_at(self._uploads, path)) for name, path in version.media.items()]
        # Each gets an id of its own, since a stored file belongs to one form and one name.
        return file, [Upload(name, each.type, each.size, each.digest, each.content) for name, each in media]

    def _carried(self, entry: FormEntry) -> list[CarriedVersion]:
        carried, numbers = [], IssuedNumbers()
        for version in entry.versions:
            if version.published is None:
                break
            with concerning(version.published):
                content = file_at(self._uploads, version.published).read()
                xform = file_at(self._uploads, version.xform).read() if version.xform else None
                read = read_version(content, *self._files(version), xform, numbers, self._limits)
                if read.published.form.key != entry.key:
                    raise BadContent(f"It is a version of the form {quoted(read.published.form.key)}.")
            if read.is_edited and version is not entry.versions[-1]:
                raise BadContent(
                    f"{version.file} or its media have been edited, and only the newest version can change. "
                    "Undo that, and give the newest version an edited copy."
                )
            carried.append(read)
        return carried

    async def _add(self, lacking: Sequence[CarriedVersion], history: Sequence[Version]) -> None:
        uploads = new_media(lacking, history)

        def add(tx: Transaction) -> None:
            add_versions(tx, self._caller, lacking, len(history), uploads, self._clock.now())

        await write_with_files(self._store, self._caller.owner_id, uploads, add, slow=True)

    async def _draft_of_file(self, key: str, version: VersionEntry, language: str | None) -> UploadedForm:
        file, media = self._files(version)
        draft = await self._forms.draft(self._caller, [file, *media], key, language)
        # A list that is made from the file replaces the one that was made from its earlier content.
        last = {each.name: each for each in draft.media}
        return replace(draft, media={each: draft.media[each] for each in last.values()})

    async def _draft_of_published(self, version: CarriedVersion, stored: StoredForm | None) -> UploadedForm:
        published = version.published
        needed = (*published.missing_media, *(each.name for each in version.media))
        form = replace(published.form, label=show_label(published.form))
        file = FormFile(form, version.xform, None, published.phone_problems, needed)
        draft = UploadedForm(version.file, file, version.media, form.language)
        return replace(draft, inherited=await self._store.database.read(lambda tx: inherited_by(tx, stored, draft)))


def _as_next(form: Form, versions: Sequence[Form], renamed: Mapping[str, str]) -> Form:
    """A form as it would be published after `versions`, which need not be stored. Its numbers are only for trials."""
    newest = versions[0] if versions else None
    return bind_label(number_form(follow_renames(keep_keys(form, newest), versions, renamed), IssuedNumbers()), newest)


def _renames(form: Form, newest: Form) -> dict[str, str]:
    """The renames in a form's own history that another history, which ends with `newest`, has not had."""
    names = {each.path or each.key for each in newest.reading_order}
    lacking = (each for each in form.reading_order if (each.path or each.key) not in names)
    return {
        old: each.path or each.key for each in lacking for old in [*filter(names.__contains__, each.former_names)][:1]
    }
