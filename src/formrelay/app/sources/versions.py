"""Publishes every version that a tool has deployed, with its media."""

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from formrelay.alerts import form_alerts
from formrelay.app.access import Caller
from formrelay.app.forms.earlier_versions import add_earlier_versions
from formrelay.app.forms.next_version import NextVersion
from formrelay.app.forms.publishing import Forms
from formrelay.app.forms.uploaded_form import UploadedForm
from formrelay.base.clock import Clock
from formrelay.base.errors import BadContent, TooLarge, quoted
from formrelay.forms.uploads import Upload
from formrelay.sources.interface import Connection, Missing, Refused, RemoteVersion, Tool, ToolError, Unobtainable
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Transaction
from formrelay.store.files.scratch import Scratch
from formrelay.store.queries import destinations, forms
from formrelay.store.queries.forms import StoredForm
from formrelay.store.queries.sources import Problem

_LISTS = (".csv", ".xml", ".geojson")


class VersionPublisher:
    """It publishes once. `check` is called in each of its changes, and may raise to undo that."""

    def __init__(
        self,
        database: Database,
        publishing: Forms,
        clock: Clock,
        tool: Tool,
        connection: Connection,
        caller: Caller,
        key: str,
        language: str | None,
        check: Callable[[Transaction], object] = lambda tx: None,
    ) -> None:
        self.problems: dict[Problem, None] = {}
        self.is_done = True  # false if something that was left out may come at the next try
        self._database = database
        self._forms = publishing
        self._clock = clock
        self._tool = tool
        self._connection = connection
        self._caller = caller
        self._key = key
        self._language = language
        self._check = check
        self._media: dict[str, Upload | None] = {}  # by URL, since versions may share them

    async def publish(self, *, strict: bool) -> None:
        """With `strict`, a current version that cannot be read is an error, and nothing is published."""
        names = await self._connection.versions()
        published = await self._database.read(self._published, slow=True)
        # On a form that is in use, only what was deployed after its newest version is newer than that.
        known = [at for at, name in enumerate(names) if name in (published or ())]
        first_newer = 0 if published is None else min(known[-1] + 1 if known else len(names), len(names) - 1)
        older = [name for name in names[:first_newer] if name not in (published or ())]
        async with self._connection.client.scratch() as scratch:
            current = None
            if strict:
                current = await self._draft(names[-1], scratch, self._language, is_current=True)
            await self._publish_older(older, scratch)
            for name in names[first_newer:]:
                draft = current if not older and first_newer == len(names) - 1 else None
                if draft := draft or await self._readable(name, scratch, is_current=name == names[-1]):
                    await self._forms.publish(self._caller, draft, confirm=True, then=self._hold_destinations)

    def _published(self, tx: Transaction) -> set[str] | None:
        """The tool's versions that the form has. One that was uploaded by hand lacks the review state."""
        if (stored := forms.by_key(tx, self._caller.owner_id, self._key)) is None:
            return None
        key = self._tool.review_question.key
        return {form.source_version or "" for form in forms.definitions(tx, stored) if key in form.by_key}

    async def _publish_older(self, names: list[str], scratch: Scratch) -> None:
        older = [
            (draft.file.form, draft.original)
            for name in names
            if (draft := await self._readable(name, scratch, is_current=False))
        ]

        def add(tx: Transaction) -> None:
            self._check(tx)
            if stored := forms.by_key(tx, self._caller.owner_id, self._key):
                add_earlier_versions(tx, stored, older, self._clock.now())

        if older:
            await self._database.write(self._caller.owner_id, add, slow=True)

    def _hold_destinations(self, tx: Transaction, stored: StoredForm, new: NextVersion) -> None:
        self._check(tx)
        for affected in new.destinations:
            if affected.dropped and (destination := destinations.get(tx, affected.id)):
                destinations.set_hold(tx, destination.id, destination.held_from_version or stored.version, None)
                name = destination.settings.name or ""
                form_alerts.destination_held(tx, stored, destination.id, name, affected.dropped, self._clock.now())

    async def _readable(self, name: str, scratch: Scratch, *, is_current: bool) -> UploadedForm | None:
        """A version, or None if it cannot be read. Its records are then read with another."""
        try:
            try:
                return await self._draft(name, scratch, self._language, is_current=is_current)
            except BadContent as error:
                if self._language is None or isinstance(error, ToolError):
                    raise
                draft = await self._draft(name, scratch, None, is_current=is_current)
                if is_current:
                    self._note(_version_called(name), f"It is read in its default language. {error}", refused=False)
                return draft
        except (BadContent, TooLarge) as error:
            if isinstance(error, ToolError) and not isinstance(error, Missing | Unobtainable):
                raise
            self._note(_version_called(name), str(error), refused=is_current)
            return None

    async def _draft(self, name: str, scratch: Scratch, language: str | None, *, is_current: bool) -> UploadedForm:
        version = await self._connection.version(name)
        if version.warning:
            self._note(_version_called(name), version.warning, refused=False)
        file, media = (
            Upload.of(version.file_name, None, version.content),
            await self._fetch(version, scratch, is_current),
        )
        media.pop(file.name, None)
        while True:
            try:
                draft = await self._forms.draft(self._caller, [file, *media.values()], self._key, language)
            except BadContent as error:  # a choice file's error starts with its name
                if (culprit := next((each for each in media if f"{each}: " in str(error)), None)) is None:
                    raise
                del media[culprit]
                self._note(_file_called(culprit), f"It was left out. {error}", refused=False)
            else:
                return self._with_review_question(draft)

    async def _fetch(self, version: RemoteVersion, scratch: Scratch, is_current: bool) -> dict[str, Upload]:
        """A version's media. Only the current one is offered to phones, so the others need just their choices."""
        media: dict[str, Upload] = {}
        for file in version.media:
            if file.name in media or not (is_current or file.name.lower().endswith(_LISTS)):
                continue
            if file.url not in self._media:
                self._media[file.url] = None
                try:
                    with suppress(Missing):
                        self._media[file.url] = await self._connection.client.download(file, scratch, "file_bytes")
                except Refused:
                    raise
                except ToolError as error:
                    self.is_done &= isinstance(error, Unobtainable)
                    self._note(_file_called(file.name), f"It was not fetched. {error}", refused=False)
            if upload := self._media[file.url]:
                media[file.name] = upload
        return media

    def _with_review_question(self, draft: UploadedForm) -> UploadedForm:
        form, question = draft.file.form, self._tool.review_question
        if question.key in form.by_key:
            return draft
        return replace(draft, file=replace(draft.file, form=replace(form, questions=(*form.questions, question))))

    def _note(self, place: str, detail: str, *, refused: bool) -> None:
        self.problems[Problem(place, detail, refused)] = None


def _version_called(name: str) -> str:
    return f"the form's version {quoted(name)}"


def _file_called(name: str) -> str:
    return f"the form's file {quoted(name)}"
