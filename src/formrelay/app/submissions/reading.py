"""Reading submissions, in each shape that an owner can ask for."""

from collections.abc import AsyncIterator

from formrelay.app.access import Caller, find_form, find_submission
from formrelay.base.errors import NotFound
from formrelay.base.limits import Limits
from formrelay.base.packed import Packed, pack
from formrelay.destinations.events import event_to_repeat
from formrelay.forms.answers import File, Revision
from formrelay.forms.period import Period
from formrelay.payloads.links import LinkScope, LinkSigner, SignedLinks
from formrelay.payloads.options import PayloadOptions
from formrelay.payloads.sender import payload_pieces
from formrelay.store.engine.pages import Page, Paging
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import files, revisions


class Submissions:
    def __init__(self, store: Store, signer: LinkSigner, limits: Limits) -> None:
        self._store = store
        self._database = store.database
        self._signer = signer
        self._limits = limits

    def links(self, revision: Revision) -> SignedLinks:
        """The links that an owner gets. They end only when the submission is deleted."""
        return self._signer.links(LinkScope(0, revision.respondent_id, revision.number))

    async def get(self, caller: Caller, submission_id: str, number: int | None = None) -> Revision:
        return await self._database.read(lambda tx: find_revision(tx, caller, submission_id, number), slow=True)

    async def page(
        self, caller: Caller, form_name: str, paging: Paging, period: Period | None = None
    ) -> Page[Revision]:
        return await self._database.read(
            lambda tx: revisions.newest_of_form(tx, find_form(tx, caller, form_name).id, paging, period), slow=True
        )

    async def history(self, caller: Caller, submission_id: str, paging: Paging) -> Page[Revision]:
        return await self._database.read(
            lambda tx: revisions.history(tx, find_submission(tx, caller, submission_id).respondent_id, paging),
            slow=True,
        )

    async def unnamed_files(self, revision: Revision) -> list[File]:
        """What came with a field tool's record but is no answer, such as an audit log."""
        return await self._database.read(lambda tx: files.unnamed(tx, revision.respondent_id))

    async def payload(self, revision: Revision, options: PayloadOptions) -> Packed:
        event = event_to_repeat(revision.number)
        return await pack(payload_pieces(revision, event, options, self.links(revision), self._limits))

    async def original(self, revision: Revision) -> tuple[str, AsyncIterator[bytes]]:
        """The content type and the content of the record that a field tool sent."""
        found = await self._database.read(lambda tx: revisions.original(tx, revision.respondent_id, revision.number))
        if found is None or found.original_type is None:
            raise NotFound(
                "This submission came in formrelay's own JSON. Only records of field tools have an original."
            )

        async def content(inline: bytes) -> AsyncIterator[bytes]:
            yield inline

        file_id = found.original_file
        return found.original_type, self._store.files.read(file_id) if file_id else content(found.original or b"")


def find_revision(tx: Transaction, caller: Caller, submission_id: str, number: int | None) -> Revision:
    submission = find_submission(tx, caller, submission_id)
    revision = revisions.find(tx, submission.respondent_id, submission.revision if number is None else number)
    if revision is None:
        raise NotFound(f"The submission has no revision {number}. Its newest is {submission.revision}.")
    return revision
