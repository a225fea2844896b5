"""Uploaded files. They cannot join a transaction, so they are put on disk first, and orphans are swept later."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Collection, Iterable
from pathlib import Path
from typing import Protocol

from formrelay.errors import NotFound, Unavailable
from formrelay.forms.uploads import Upload
from formrelay.keys import sync_folder

CHUNK_BYTES = 256 * 1024


class FileStore(Protocol):
    async def put(self, uploads: Collection[Upload]) -> None:
        """Returns once they would survive a power cut. Raises `Unavailable`."""

    def read(self, file_id: str) -> AsyncIterator[bytes]:
        """Raises `NotFound` or `Unavailable`."""

    async def remove(self, file_ids: Iterable[str]) -> None: ...

    def older_than(self, seconds_since_1970: float) -> AsyncIterator[list[str]]:
        """The ids of the files that were stored before then, some at a time."""


class FolderStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(0o700, parents=True, exist_ok=True)

    def _path(self, file_id: str) -> Path:
        return self._folder / file_id[:2] / file_id

    async def put(self, uploads: Collection[Upload]) -> None:
        if not uploads:
            return
        try:
            await asyncio.to_thread(self._write, uploads)
        except OSError as error:
            await self.remove(upload.id for upload in uploads)
            raise Unavailable(f"Files cannot be stored now: {error.strerror}. Try again later.") from error

    def _write(self, uploads: Collection[Upload]) -> None:
        # No row names a file until it is whole, so it is written under its final name.
        for upload in uploads:
            path = self._path(upload.id)
            path.parent.mkdir(0o700, exist_ok=True)
            path.touch(0o600)
            if isinstance(upload.content, bytes):
                path.write_bytes(upload.content)
            else:
                shutil.copyfile(upload.content, path)
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        for folder in {self._folder, *(self._path(upload.id).parent for upload in uploads)}:
            sync_folder(folder)

    async def read(self, file_id: str) -> AsyncIterator[bytes]:
        try:
            with self._path(file_id).open("rb") as file:
                while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
                    yield chunk
        except FileNotFoundError:
            raise NotFound("That file is no longer stored.") from None
        except OSError as error:
            raise Unavailable(f"Files cannot be read now: {error.strerror}. Try again later.") from error

    async def remove(self, file_ids: Iterable[str]) -> None:
        def unlink(paths: list[Path]) -> None:
            for path in paths:
                path.unlink(missing_ok=True)

        if paths := [self._path(file_id) for file_id in file_ids]:
            await asyncio.to_thread(unlink, paths)

    async def older_than(self, seconds_since_1970: float) -> AsyncIterator[list[str]]:
        def scan(folder: Path) -> list[str]:
            return [path.name for path in folder.glob("?" * 32) if path.stat().st_mtime < seconds_since_1970]

        for folder in list(self._folder.glob("[0-9a-f][0-9a-f]")):
            yield await asyncio.to_thread(scan, folder)
