"""Loading, reading and removing data models."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from formrelay.app.access import Caller
from formrelay.app.forms.lookups import missing_column
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent, Conflict, NotFound, quoted
from formrelay.base.limits import Limits
from formrelay.base.threads import run_in_thread
from formrelay.formats.spreadsheets.data_model import DataModelFile, read_data_model
from formrelay.forms.model import Question
from formrelay.forms.uploads import Upload
from formrelay.store.engine.database import Database
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import forms, models
from formrelay.store.queries.forms import StoredForm
from formrelay.store.queries.models import DataModel

_OBJECTS_AT_A_TIME = 1000


class Models:
    def __init__(self, database: Database, clock: Clock, limits: Limits) -> None:
        self._database = database
        self._clock = clock
        self._limits = limits

    async def load(
        self,
        caller: Caller,
        key: str,
        upload: Upload,
        id_column: str | None = None,
        name_pattern: str | None = None,
        encoding: str | None = None,
    ) -> DataModel:
        """Load a data model. Its old rows stay in use until all the new ones are stored."""
        caller.check_all_forms()
        if not key.strip():
            raise BadContent("The data model's key is blank.")
        self._limits.check("file_bytes", upload.size, "The data model file")
        options = {"id_column": id_column, "name_pattern": name_pattern, "encoding": encoding}
        file = await run_in_thread(lambda: read_data_model(upload.read(), limits=self._limits, **options))
        owner_id = caller.owner_id
        load_id = await self._database.write(owner_id, lambda tx: models.begin_load(tx, owner_id, self._clock.now()))
        try:
            rows = 0
            while objects := await run_in_thread(lambda: list(islice(file.objects, _OBJECTS_AT_A_TIME))):
                await self._database.write(owner_id, partial(models.add_objects, load_id=load_id, objects=objects))
                rows += len(objects)
            model, old = await self._database.write(owner_id, partial(self._finish, owner_id, key, load_id, file, rows))
        except (BadContent, Conflict):
            await self.drop_load(owner_id, load_id)
            raise
        if old:
            await self.drop_load(owner_id, old.load_id)
        return model

    def _finish(
        self, owner_id: int, key: str, load_id: int, file: DataModelFile, rows: int, tx: Transaction
    ) -> tuple[DataModel, DataModel | None]:
        old = models.by_key(tx, owner_id, key)
        for form, question in _users(tx, owner_id, old.id) if old else ():
            if column := missing_column(question, file.columns):
                raise Conflict(
                    f"This file has no column {quoted(column)}, which question {quoted(question.key)} of the form "
                    f"{quoted(form.key)} copies. Add the column, or change that form first."
                )
        return models.finish_load(tx, owner_id, key, load_id, file.columns, rows, self._clock.now()), old

    async def drop_load(self, owner_id: int, load_id: int) -> None:
        await self._database.write_in_slices(owner_id, partial(models.drop_some_of_load, load_id=load_id))

    async def get(self, caller: Caller, key: str) -> DataModel:
        return await self._database.read(lambda tx: _find(tx, caller, key))

    async def page(self, caller: Caller, paging: Paging) -> Page[DataModel]:
        caller.check_all_forms()
        return await self._database.read(lambda tx: models.page(tx, caller.owner_id, paging))

    async def remove(self, caller: Caller, key: str) -> None:
        def remove(tx: Transaction) -> int:
            model = _find(tx, caller, key)
            for form, question in _users(tx, caller.owner_id, model.id):
                raise Conflict(
                    f"Question {quoted(question.key)} of the form {quoted(form.key)} looks things up in this data "
                    "model. Change or remove that form first."
                )
            models.remove(tx, model.id)
            return model.load_id

        await self.drop_load(caller.owner_id, await self._database.write(caller.owner_id, remove))


def _find(tx: Transaction, caller: Caller, key: str) -> DataModel:
    caller.check_all_forms()
    model = models.by_key(tx, caller.owner_id, key)
    if model is None:
        raise NotFound(f"There is no data model {quoted(key)}.")
    return model


def _users(tx: Transaction, owner_id: int, model_id: int) -> Iterator[tuple[StoredForm, Question]]:
    for form in forms.of_owner(tx, owner_id):
        for question in forms.definition(tx, form.id, form.version).reading_order:
            if question.model_id == model_id:
                yield form, question
