"""What links open: a submission's files, and its report by respondent."""

from collections.abc import AsyncIterator

from formrelay.base.errors import NotFound
from formrelay.base.fair_semaphore import FairSemaphore
from formrelay.delivery.enqueue import wanted_by
from formrelay.forms.answers import File, Revision, files_in
from formrelay.forms.selection import select
from formrelay.payloads.links import REPORT, LinkScope, LinkSigner, SignedLinks, claimed_scope
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import copies, destinations, files, revisions, submissions
from formrelay.store.queries.destinations import Destination

_FILES_AT_ONCE = 2  # that are being looked for in their revisions; any number may be downloading
_ENDED = "This link is wrong or has ended. Ask the form's owner for a new one."


class LinkedContent:
    def __init__(self, store: Store, signer: LinkSigner) -> None:
        self._store = store
        self._signer = signer
        self._files = FairSemaphore(_FILES_AT_ONCE, "downloads")

    async def file(self, token: str, file_id: str) -> tuple[File, AsyncIterator[bytes]]:
        def find(tx: Transaction) -> File:
            revision, links = self._open(tx, token, file_id)
            shown = files_in(revision.form, revision.answers)
            if not links.scope.destination_id:
                shown += files.unnamed(tx, revision.respondent_id)
            if file := next((file for file in shown if file.get("id") == file_id), None):
                return file
            raise NotFound(_ENDED)

        async with self._files.take(await self.owner_id(token, file_id)):
            return await self._store.database.read(find, slow=True), self._store.files.read(file_id)

    async def owner_id(self, token: str, target: str = REPORT) -> int:
        """The owner of what a link is for. Unlike opening the link, this takes no time."""
        scope, _ = await self._store.database.read(lambda tx: self._check(tx, token, target))
        owner_id = await self._store.database.read(lambda tx: submissions.owner_id(tx, scope.respondent_id))
        if owner_id is None:
            raise NotFound(_ENDED)
        return owner_id

    async def report(self, token: str) -> tuple[Revision, SignedLinks]:
        return await self._store.database.read(lambda tx: self._open(tx, token, REPORT), slow=True)

    def _check(self, tx: Transaction, token: str, target: str) -> tuple[LinkScope, Destination | None]:
        """Check a link's signature. Every refusal is the same, so that none gives anything away."""
        if scope := claimed_scope(token):
            destination = destinations.get(tx, scope.destination_id) if scope.destination_id else None
            salt = destination.link_salt if destination else ""
            if (destination or not scope.destination_id) and self._signer.is_signed(token, scope, salt, target):
                return scope, destination
        raise NotFound(_ENDED)

    def _open(self, tx: Transaction, token: str, target: str) -> tuple[Revision, SignedLinks]:
        """The revision as the link's holder may see it."""
        scope, destination = self._check(tx, token, target)
        revision = revisions.find(tx, scope.respondent_id, scope.revision)
        if revision is None or revision.deleted or (destination and _stopped_matching(tx, destination, revision)):
            raise NotFound(_ENDED)
        salt, only = (destination.link_salt, destination.settings.only) if destination else ("", None)
        return select(revision, only), self._signer.links(scope, salt)


def _stopped_matching(tx: Transaction, destination: Destination, linked: Revision) -> bool:
    if (copy := copies.get(tx, destination.id, linked.respondent_id)) and copy.first_revision:
        return copy.queued_revision is None or linked.number < copy.first_revision
    # The destination has had only a test send, which may be about a revision that never matched.
    submission = submissions.get(tx, linked.respondent_id)
    assert submission  # a revision does not outlive its submission's row
    newest = submission.revision
    return newest != linked.number and not wanted_by(destination, revisions.get(tx, submission.respondent_id, newest))
