"""Makes an account's data models, forms, destinations and sources equal to a set-up."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec import Struct

from formrelay.app.access import Caller
from formrelay.app.destinations.configuration import Destinations
from formrelay.app.forms.data_models import Models
from formrelay.app.forms.lookups import missing_column
from formrelay.app.forms.publishing import Forms
from formrelay.app.forms.silence import Silence, read_expect_every
from formrelay.app.setup.document import FormEntry, ModelEntry, Setup, matched_name
from formrelay.app.setup.form_steps import FormSteps
from formrelay.app.setup.model_files import write_model
from formrelay.app.setup.steps import Change, Step, concerning, file_at
from formrelay.app.sources.configuration import Sources
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent, FormrelayError, quoted
from formrelay.base.exact_json import Number
from formrelay.base.limits import Limits
from formrelay.base.plurals import counted
from formrelay.base.threads import run_in_thread
from formrelay.destinations.documents import read_destination
from formrelay.destinations.objects import outer_name
from formrelay.destinations.registry import type_of
from formrelay.destinations.settings import Secrets
from formrelay.formats.spreadsheets.data_model import read_data_model
from formrelay.forms.model import Form
from formrelay.forms.uploads import Upload
from formrelay.store.opening import Store
from formrelay.store.queries import destinations, forms, models, silence, sources, submissions
from formrelay.store.queries.destinations import Destination
from formrelay.store.queries.forms import StoredForm
from formrelay.store.queries.models import DataModel

_NOT_IN_FILES = "it is not in the files, and --prune would remove it"
_SOURCE_DEFAULTS = {"every": Number("60"), "files": True, "delete": False, "language": None, "paused": False}


class Nouns(NamedTuple):
    """The operations that a set-up is applied through, so that it is checked and recorded as any other change is."""

    models: Models
    forms: Forms
    silence: Silence
    destinations: Destinations
    sources: Sources


class Applied(Struct):
    changes: list[Change]
    error: str | None = None  # why it stopped after those changes


class Setups:
    def __init__(self, store: Store, nouns: Nouns, clock: Clock, limits: Limits) -> None:
        self._parts = store, nouns, clock, limits

    async def apply(
        self, caller: Caller, setup: Setup, uploads: Mapping[str, Upload], *, dry_run: bool, prune: bool
    ) -> Applied:
        """A fault after the first change is not raised but returned, with the signing secrets made until then."""
        caller.check_all_forms()
        steps, done = await _Plan(*self._parts, caller, uploads, prune).steps(setup), list[Change]()
        for step in steps:
            try:
                with concerning(step.change.subject):
                    if step.take and not dry_run:
                        await step.take()
            except FormrelayError as error:
                if not done:
                    raise
                return Applied(done, str(error))
            done.append(step.change)
        return Applied(done)


class _Plan:
    def __init__(
        self,
        store: Store,
        nouns: Nouns,
        clock: Clock,
        limits: Limits,
        caller: Caller,
        uploads: Mapping[str, Upload],
        prune: bool,
    ) -> None:
        self._read = partial(store.database.read, slow=True)
        self._keys = store.keys
        self._nouns = nouns
        self._limits = limits
        self._caller = caller
        self._uploads = uploads
        self._prune = prune
        self._form_steps = FormSteps(store, nouns.forms, clock, limits, caller, uploads)
        self._columns: dict[str, tuple[str, ...]] = {}  # of each data model, once the set-up is applied
        self._used_models: set[str] = set()

    async def steps(self, setup: Setup) -> list[Step]:
        owner_id, steps = self._caller.owner_id, []
        old_models = {each.key: each for each in await self._read(lambda tx: models.of_owner(tx, owner_id))}
        old_forms = {each.key: each for each in await self._read(lambda tx: forms.of_owner(tx, owner_id))}
        self._columns = {key: model.columns for key, model in old_models.items()}
        for model in setup.models:
            with concerning(f"the data model {quoted(model.key)}"):
                steps += await self._model(model, old_models.pop(model.key, None))
        for stored in old_forms.values():  # data models are loaded first, so they must fit today's versions too
            self._check_lookups(await self._newest(stored))
        for form in setup.forms:
            steps += await self._form(form, old_forms.pop(form.key, None))
        for stored in old_forms.values():
            steps += await self._other_form(stored)
        for key in old_models:
            if key in self._used_models:
                steps.append(Step(Change("keep", "model", key, detail="it is not in the files, but a form uses it")))
            else:
                steps.append(self._removal(Change("remove", "model", key), self._nouns.models.remove, key))
        return steps

    def _removal(self, change: Change, remove: Any, subject: Any, **options: bool) -> Step:
        if self._prune:
            return Step(change, partial(remove, self._caller, subject, **options))
        return Step(Change("keep", change.kind, change.key, change.name, _NOT_IN_FILES))

    async def _newest(self, stored: StoredForm) -> Form:
        return await self._read(lambda tx: forms.definition(tx, stored.id, stored.version))

    async def _model(self, entry: ModelEntry, old: DataModel | None) -> list[Step]:
        if not entry.key.strip():
            raise BadContent("Its key is blank.")
        upload = file_at(self._uploads, entry.file)
        id_column = entry.id or (old.id_column if old else None)
        pattern = entry.name or (old.name_pattern if old else None)
        held = await self._read(partial(models.objects, model_id=old.id)) if old else []

        def compare() -> tuple[int, bool]:
            content = upload.read()
            file = read_data_model(
                content, id_column=id_column, name_pattern=pattern, encoding=None, limits=self._limits
            )
            self._columns[entry.key], objects = file.columns, {each["id"]: each for each in file.objects}
            if old and old.id_column is None and write_model(old, held) == (content, entry.id, entry.name):
                return len(objects), True
            is_same = old is not None and old.columns == file.columns and objects == {each["id"]: each for each in held}
            return len(objects), is_same

        rows, is_same = await run_in_thread(compare)
        change = Change("change" if old else "add", "model", entry.key, detail=counted(rows, "row"))
        load = partial(self._nouns.models.load, self._caller, entry.key, upload, entry.id, entry.name, confirm=True)
        return [] if is_same else [Step(change, load)]

    def _check_lookups(self, form: Form) -> set[str]:
        """Returns the keys of the data models that the form uses."""
        lookups = {each: each.model for each in form.reading_order if each.model is not None}
        for question, key in lookups.items():
            needs = f"Question {quoted(question.key)} of the form {quoted(form.key)} needs"
            if key not in self._columns:
                raise BadContent(f"{needs} the data model {quoted(key)}. Add it to the set-up.")
            if column := missing_column(question, self._columns[key]):
                raise BadContent(f"{needs} the column {quoted(column)} of the data model {quoted(key)}.")
        return set(lookups.values())

    async def _form(self, entry: FormEntry, stored: StoredForm | None) -> list[Step]:
        with concerning(f"the form {quoted(entry.key)}"):
            steps, versions = await self._form_steps.plan(entry, stored)
            seconds = read_expect_every(entry.expect_every)
        self._used_models |= self._check_lookups(versions[0])
        expectation = await self._read(partial(silence.of_form, form_id=stored.id)) if stored else None
        if seconds != (expectation.expect_every if expectation else None):
            expect = partial(self._nouns.silence.expect, self._caller, entry.key, entry.expect_every)
            steps.append(Step(Change("change", "form", entry.key, detail="expect_every"), expect))
        # The source comes last, so that the destinations get what its first round brings.
        return steps + await self._destinations(entry, stored, versions) + await self._source(entry, stored)

    async def _other_form(self, stored: StoredForm) -> list[Step]:
        if await self._read(lambda tx: submissions.count(tx, stored.id)):
            bare, detail = FormEntry(stored.key, []), "it is not in the files, but has submissions"
            steps = [*await self._destinations(bare, stored, []), *await self._source(bare, stored)]
            steps.append(Step(Change("keep", "form", stored.key, detail=detail)))
        else:
            change = Change("remove", "form", stored.key, detail="with its destinations and source")
            steps = [self._removal(change, self._nouns.forms.remove, str(stored.id), with_submissions=False)]
        if steps[-1].take is None:
            self._used_models |= self._check_lookups(await self._newest(stored))
        return steps

    async def _destinations(self, entry: FormEntry, stored: StoredForm | None, versions: Sequence[Form]) -> list[Step]:
        held = await self._read(partial(destinations.of_form, form_id=stored.id)) if stored else []
        by_name, steps = {matched_name(each.settings.name): each for each in held}, []
        matched = [(each, by_name.pop(matched_name(each["name"]), None)) for each in entry.destinations]
        for document, named in matched:
            change = Change("add", "destination", entry.key, document["name"])
            with concerning(change.subject):
                if old := named or self._take_renamed(document, by_name, versions[0]):
                    change.action = "change"
                    steps += await self._changed_destination(change, document, old, stored, versions)
                else:
                    await self._nouns.destinations.rehearse(self._caller, document, stored, versions, None)
                    steps.append(Step(change, partial(self._add_destination, change, document)))
        remove = self._nouns.destinations.remove
        gone = [(Change("remove", "destination", entry.key, each.settings.name), each.id) for each in by_name.values()]
        return steps + [self._removal(change, remove, destination_id) for change, destination_id in gone]

    def _take_renamed(self, document: dict[str, Any], others: dict[str, Destination], form: Form) -> Destination | None:
        """Take from `others` the destination whose tables `document` names, since two cannot share them."""
        for name, old in others.items():
            if place := old.type.exclusive_place(old.settings, old.open_secrets(self._keys)):
                settings, secrets = read_destination(document, None, Secrets(""))
                own = type_of(settings)
                if own is old.type and own.exclusive_place(own.with_defaults(settings, form), secrets) == place:
                    return others.pop(name)
        return None

    async def _add_destination(self, change: Change, document: dict[str, Any]) -> None:
        added, secret = await self._nouns.destinations.add(self._caller, change.key, document)
        change.secret = secret if added.type.signs else None

    async def _changed_destination(
        self,
        change: Change,
        document: dict[str, Any],
        old: Destination,
        stored: StoredForm | None,
        versions: Sequence[Form],
    ) -> list[Step]:
        """What the file leaves out gets its default. But nobody could give a secret or a recorded host key again."""
        own, secrets, kept = old.type, old.open_secrets(self._keys), set()
        defaults: dict[str, Any] = dict.fromkeys(["kind", "when", *old.settings.unused])
        for name, field in own.fields.items():
            outer = "auth" if name in own.auth_fields else outer_name(name)
            if field.encrypted and not self._prune:
                kept |= {outer} if getattr(secrets, name) else set()
            elif field.encrypted or not field.setting.of_host:
                defaults[outer] = None
        document, steps = defaults | document, []
        if left := ", ".join(sorted(kept - document.keys())):
            detail = f"its {left} is not in the files, and --prune would remove that"
            steps.append(Step(Change("keep", "destination", change.key, change.name, detail)))
        change.detail = await self._nouns.destinations.rehearse(self._caller, document, stored, versions, old)
        if change.detail:
            steps.append(Step(change, partial(self._nouns.destinations.change, self._caller, old.id, document)))
        return steps

    async def _source(self, entry: FormEntry, stored: StoredForm | None) -> list[Step]:
        nouns, old = self._nouns, await self._read(partial(sources.of_form, form_id=stored.id)) if stored else None
        if entry.source is None:
            return [self._removal(Change("remove", "source", entry.key), nouns.sources.remove, old.id)] if old else []
        document: dict[str, Any] = _SOURCE_DEFAULTS | entry.source
        if document["every"] is False:  # TOML has no null
            document["every"] = None
        change = Change("change" if old else "add", "source", entry.key)
        with concerning(change.subject):
            change.detail = await nouns.sources.rehearse(self._caller, document, old)
        if old is None:
            return [Step(change, partial(nouns.sources.add, self._caller, document | {"form": entry.key}))]
        return [Step(change, partial(nouns.sources.change, self._caller, old.id, document))] if change.detail else []
