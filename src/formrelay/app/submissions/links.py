"""What links open: a submission's files, and its report by respondent."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from formrelay.base.errors import NotFound
from formrelay.base.threads import run_in_thread
from formrelay.delivery.enqueue import wanted_by
from formrelay.forms.answers import File, Revision, files_in
from formrelay.forms.selection import select
from formrelay.payloads.links import REPORT, LinkSigner, SignedLinks, claimed_scope
from formrelay.reports.page import report_page
from formrelay.reports.pdf import report_pdf
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import copies, destinations, files, revisions, submissions
from formrelay.store.queries.destinations import Destination

_ENDED = "This link is wrong or has ended. Ask the form's owner for a new one."


class LinkedContent:
    def __init__(self, store: Store, signer: LinkSigner, font_dirs: Sequence[Path]) -> None:
        self._store = store
        self._signer = signer
        self._font_dirs = font_dirs

    async def file(self, token: str, file_id: str) -> tuple[File, AsyncIterator[bytes]]:
        def find(tx: Transaction) -> File:
            revision, links = self._open(tx, token, file_id)
            shown = files_in(revision.form, revision.answers)
            if not links.scope.destination_id:
                shown += files.unnamed(tx, revision.respondent_id)
            if file := next((file for file in shown if file.get("id") == file_id), None):
                return file
            raise NotFound(_ENDED)

        return await self._store.database.read(find, slow=True), self._store.files.read(file_id)

    async def report(self, token: str) -> tuple[Revision, SignedLinks]:
        return await self._store.database.read(lambda tx: self._open(tx, token, REPORT), slow=True)

    async def as_page(self, revision: Revision, links: SignedLinks) -> str:
        return await run_in_thread(lambda: report_page(revision, links.file))

    async def as_pdf(self, revision: Revision) -> bytes:
        loop = asyncio.get_running_loop()

        async def whole(file_id: str) -> bytes:
            return b"".join([chunk async for chunk in self._store.files.read(file_id)])

        def read_file(file_id: str) -> bytes:
            return asyncio.run_coroutine_threadsafe(whole(file_id), loop).result()

        return await run_in_thread(lambda: report_pdf(revision, read_file, self._font_dirs))

    def _open(self, tx: Transaction, token: str, target: str) -> tuple[Revision, SignedLinks]:
        """The revision as the link's holder may see it. Every refusal is the same, so that none gives anything away."""
        scope = claimed_scope(token)
        if scope is None:
            raise NotFound(_ENDED)
        salt, only, destination = "", None, None
        if scope.destination_id:
            destination = destinations.get(tx, scope.destination_id)
            if destination is None:
                raise NotFound(_ENDED)
            salt, only = destination.link_salt, destination.settings.only
        signed = self._signer.is_signed(token, scope, salt, target)
        revision = revisions.find(tx, scope.respondent_id, scope.revision) if signed else None
        if revision is None or revision.deleted or (destination and _stopped_matching(tx, destination, revision)):
            raise NotFound(_ENDED)
        return select(revision, only), self._signer.links(scope, salt)


def _stopped_matching(tx: Transaction, destination: Destination, linked: Revision) -> bool:
    if (copy := copies.get(tx, destination.id, linked.respondent_id)) and copy.first_revision:
        return copy.queued_revision is None or linked.number < copy.first_revision
    # The destination has had only a test send, which may be about a revision that never matched.
    submission = submissions.get(tx, linked.respondent_id)
    assert submission  # a revision does not outlive its submission's row
    newest = submission.revision
    return newest != linked.number and not wanted_by(destination, revisions.get(tx, submission.respondent_id, newest))
