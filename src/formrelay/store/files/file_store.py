"""The store of uploaded files. Files cannot join a transaction, so they are stored first, and orphans removed later."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from formrelay.base.errors import NotFound, SetupError, Unavailable
from formrelay.base.keys import sync_folder
from formrelay.forms.uploads import Upload

CHUNK_BYTES = 256 * 1024
MARKERS = "installation"  # the folder for empty files whose names say whose store this is


class FileStore(Protocol):
    async def put(self, uploads: Collection[Upload]) -> None:
        """Store files, and return when they would survive a power cut. Raises `Unavailable`."""

    def read(self, file_id: str) -> AsyncIterator[bytes]:
        """A file's content, in chunks. Raises `NotFound` or `Unavailable`."""

    async def remove(self, file_ids: Iterable[str]) -> None:
        """Remove files. One that is not there counts as removed. Raises `Unavailable`."""

    def older_than(self, seconds_since_1970: float) -> AsyncIterator[list[str]]:
        """The ids of the files that were stored before a time, in batches."""

    async def markers(self) -> set[str]:
        """The markers that say which installation uses this store. This and `set_marker` raise `SetupError`."""

    async def set_marker(self, name: str, *, present: bool) -> None: ...


class FolderStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __str__(self) -> str:
        return str(self.folder)

    def _path(self, file_id: str) -> Path:
        return self.folder / file_id[:2] / file_id

    def _make_folder(self) -> None:
        if not self.folder.is_dir():
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            sync_folder(self.folder.parent)

    async def put(self, uploads: Collection[Upload]) -> None:
        if not uploads:
            return
        try:
            await asyncio.to_thread(self._write, uploads)
        except OSError as error:
            with suppress(Unavailable):
                await self.remove(upload.id for upload in uploads)
            raise Unavailable(f"Files cannot be stored now: {error.strerror}. Try again later.") from error

    def _write(self, uploads: Collection[Upload]) -> None:
        self._make_folder()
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
        for folder in {self.folder, *(self._path(upload.id).parent for upload in uploads)}:
            sync_folder(folder)

    async def read(self, file_id: str) -> AsyncIterator[bytes]:
        # Opened for each chunk: a reader may stop anywhere, and the file would stay open until garbage is collected.
        def chunk_at(offset: int) -> bytes:
            with self._path(file_id).open("rb") as file:
                file.seek(offset)
                return file.read(CHUNK_BYTES)

        offset = 0
        try:
            while chunk := await asyncio.to_thread(chunk_at, offset):
                offset += len(chunk)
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
            try:
                await asyncio.to_thread(unlink, paths)
            except OSError as error:
                raise Unavailable(f"Files cannot be removed now: {error.strerror}. Try again later.") from error

    async def older_than(self, seconds_since_1970: float) -> AsyncIterator[list[str]]:
        def scan(folder: Path) -> list[str]:
            found = []
            for path in folder.glob("[0-9a-f]" * 32):
                with suppress(FileNotFoundError):  # erased meanwhile
                    if path.stat().st_mtime < seconds_since_1970:
                        found.append(path.name)
            return found

        for folder in list(self.folder.glob("[0-9a-f][0-9a-f]")):
            yield await asyncio.to_thread(scan, folder)

    async def markers(self) -> set[str]:
        try:
            return {path.name for path in (self.folder / MARKERS).iterdir()}
        except FileNotFoundError:
            return set()
        except OSError as error:
            raise self._unusable(error) from None

    async def set_marker(self, name: str, *, present: bool) -> None:
        path = self.folder / MARKERS / name
        try:
            self._make_folder()
            path.parent.mkdir(0o700, exist_ok=True)
            if present:
                path.touch(0o600)
            else:
                path.unlink(missing_ok=True)
            for folder in (path.parent, self.folder):
                sync_folder(folder)
        except OSError as error:
            raise self._unusable(error) from None

    def _unusable(self, error: OSError) -> SetupError:
        return SetupError(f"Cannot use {self.folder}: {error.strerror}. Fix that, or give --files another folder.")
