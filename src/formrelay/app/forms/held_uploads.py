"""Keeps uploads while their owner is asked about them, since a browser cannot send a chosen file a second time.

No row names them, so they are removed as orphans when they are an hour or two old.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from msgspec import Struct

from formrelay.base.errors import BadContent, NotFound
from formrelay.forms.uploads import Upload
from formrelay.store.files.scratch import Scratch, UploadBuffer
from formrelay.store.opening import Store


class HeldUpload(Struct, frozen=True, array_like=True):
    id: str
    name: str
    type: str | None


class HeldUploads:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def hold(self, uploads: Sequence[Upload]) -> list[HeldUpload]:
        """Whoever has the result can read the files, so sign it before it leaves the server."""
        await self._store.files.put(uploads)
        return [HeldUpload(upload.id, upload.name, upload.type) for upload in uploads]

    @asynccontextmanager
    async def opened(self, held: Sequence[HeldUpload]) -> AsyncIterator[list[Upload]]:
        """Copies of held uploads, which last as long as the block."""
        async with Scratch(self._store.scratch) as scratch:
            yield [await self._copy(each, UploadBuffer(scratch)) for each in held]

    async def _copy(self, held: HeldUpload, buffer: UploadBuffer) -> Upload:
        try:
            async for chunk in self._store.files.read(held.id):
                await asyncio.to_thread(buffer.write, chunk)
        except NotFound:
            raise BadContent("An upload waits for an hour, and this one is gone. Choose the file again.") from None
        return buffer.finish(held.name, held.type)
