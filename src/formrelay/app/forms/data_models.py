"""Loading, reading and removing data models."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from formrelay.app.access import Caller
from formrelay.app.activity import record
from formrelay.app.forms.lookups import missing_column
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent, Conflict, NotFound, quoted
from formrelay.base.limits import Limits
from formrelay.base.plurals import counted
from formrelay.base.threads import run_in_thread
from formrelay.formats.spreadsheets.data_model import DataModelFile, match_column, read_data_model
from formrelay.forms.model import Question
from formrelay.forms.uploads import Upload
from formrelay.store.engine.database import Database
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import forms, models
from formrelay.store.queries.forms import StoredForm
from formrelay.store.queries.models import DataModel, Table

_OBJECTS_AT_A_TIME = 1000


class WouldEmptyModel(Conflict):
    """A file with no rows would replace the rows that a form looks up."""

    def __init__(self, consequence: str) -> None:
        super().__init__(f"{consequence} To empty it anyway, add --confirm (in the API, confirm=true).")
        self.consequence = consequence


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
        *,
        confirm: bool = False,
    ) -> DataModel:
        """Load a data model. Its old rows stay in use until all the new ones are stored.

        It keeps its id column and name pattern unless others are given. Emptying one in use needs `confirm`.
        """
        caller.check_all_forms()
        if not key.strip():
            raise BadContent("The data model's key is blank.")
        self._limits.check("file_bytes", upload.size, "The data model file")
        owner_id = caller.owner_id
        kept = await self._database.read(lambda tx: models.by_key(tx, owner_id, key))
        file, table = await run_in_thread(lambda: self._read(upload, id_column, name_pattern, encoding, kept))
        load_id = await self._database.write(owner_id, lambda tx: models.begin_load(tx, owner_id, self._clock.now()))
        try:
            rows = 0
            while objects := await run_in_thread(lambda: list(islice(file.objects, _OBJECTS_AT_A_TIME))):
                await self._database.write(owner_id, partial(models.add_objects, load_id=load_id, objects=objects))
                rows += len(objects)
            finish = partial(self._finish, caller, key, load_id, table, rows, confirm)
            model, old = await self._database.write(owner_id, finish)
        except (BadContent, Conflict):
            await self.drop_load(owner_id, load_id)
            raise
        if old:
            await self.drop_load(owner_id, old.load_id)
        return model

    def _read(
        self,
        upload: Upload,
        id_column: str | None,
        name_pattern: str | None,
        encoding: str | None,
        kept: DataModel | None,
    ) -> tuple[DataModelFile, Table]:
        ids, names = (
            id_column or (kept.id_column if kept else None),
            name_pattern or (kept.name_pattern if kept else None),
        )
        try:
            file = read_data_model(
                upload.read(), id_column=ids, name_pattern=names, encoding=encoding, limits=self._limits
            )
        except BadContent as error:
            flag = str(error).partition(":")[0]
            if kept and flag == "--name" and not name_pattern and names == _default_pattern(kept.columns):
                return self._read(upload, ids, None, encoding, None)
            if (flag == "--id" and not id_column) or (flag == "--name" and not name_pattern):
                raise BadContent(f"{error} The data model uses it now. Add the column, or name another.") from None
            raise
        id_heading = (ids and match_column(ids, file.columns)) or file.columns[0]
        return file, Table(file.columns, id_heading, names or _default_pattern(file.columns))

    def _finish(
        self, caller: Caller, key: str, load_id: int, table: Table, rows: int, confirm: bool, tx: Transaction
    ) -> tuple[DataModel, DataModel | None]:
        owner_id, now = caller.owner_id, self._clock.now()
        old = models.by_key(tx, owner_id, key)
        for form, question in _users(tx, owner_id, old.id) if old else ():
            if column := missing_column(question, table.columns):
                raise Conflict(
                    f"This file has no column {quoted(column)}, which question {quoted(question.key)} of the form "
                    f"{quoted(form.key)} copies. Add the column, or change that form first."
                )
            if old and old.rows and not rows and not confirm:
                raise WouldEmptyModel(
                    f"This file has no rows, so it would erase all {counted(old.rows, 'row')} of {quoted(key)}. "
                    f"Question {quoted(question.key)} of the form {quoted(form.key)} would then refuse every answer."
                )
        model = models.finish_load(tx, owner_id, key, load_id, table, rows, now)
        record(tx, caller, now, "changed" if old else "added", "model", model.id, model.key, counted(rows, "row"))
        return model, old

    async def drop_load(self, owner_id: int, load_id: int) -> None:
        await self._database.write_in_slices(owner_id, partial(models.drop_some_of_load, load_id=load_id))

    async def get(self, caller: Caller, key: str) -> DataModel:
        return await self._database.read(lambda tx: _find(tx, caller, key))

    async def page(self, caller: Caller, paging: Paging) -> Page[DataModel]:
        caller.check_all_forms()
        return await self._database.read(lambda tx: models.page(tx, caller.owner_id, paging))

    async def removable(self, caller: Caller, key: str) -> DataModel:
        """The data model, or the refusal that removing it would meet."""
        return await self._database.read(lambda tx: _find_unused(tx, caller, key))

    async def remove(self, caller: Caller, key: str) -> None:
        def remove(tx: Transaction) -> int:
            model = _find_unused(tx, caller, key)
            models.remove(tx, model.id)
            record(tx, caller, self._clock.now(), "removed", "model", model.id, model.key)
            return model.load_id

        await self.drop_load(caller.owner_id, await self._database.write(caller.owner_id, remove))


def _default_pattern(columns: tuple[str, ...]) -> str | None:
    """The second column as a pattern, so that names still come from it when the columns change places."""
    return f"{{{columns[1]}}}" if len(columns) > 1 and not set("{}") & set(columns[1]) else None


def _find(tx: Transaction, caller: Caller, key: str) -> DataModel:
    caller.check_all_forms()
    model = models.by_key(tx, caller.owner_id, key)
    if model is None:
        raise NotFound(f"There is no data model {quoted(key)}.")
    return model


def _find_unused(tx: Transaction, caller: Caller, key: str) -> DataModel:
    model = _find(tx, caller, key)
    for form, question in _users(tx, caller.owner_id, model.id):
        raise Conflict(
            f"Question {quoted(question.key)} of the form {quoted(form.key)} looks things up in this data "
            "model. Change or remove that form first."
        )
    return model


def _users(tx: Transaction, owner_id: int, model_id: int) -> Iterator[tuple[StoredForm, Question]]:
    for form in forms.of_owner(tx, owner_id):
        for question in forms.definition(tx, form.id, form.version).reading_order:
            if question.model_id == model_id:
                yield form, question
