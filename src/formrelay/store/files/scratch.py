"""Temporary storage for a request's body and files: in memory while they are small, else in the data folder."""

import asyncio
import fcntl
import hashlib
import math
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from formrelay.base.errors import Unavailable
from formrelay.forms.uploads import Upload

LARGEST_IN_MEMORY = 64 * 1024
_MOST_IN_MEMORY = 256 * 1024


@contextmanager
def using_scratch(folder: Path) -> Iterator[None]:
    """Mark a scratch folder as in use. If no other process uses it, first remove what a crash left there."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            clear_scratch(folder, before=math.inf)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


def clear_scratch(folder: Path, *, before: float) -> None:
    """Remove what was last changed before a time, in seconds since 1970."""
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # its request has just ended
            if path.stat().st_mtime < before:
                _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


class Scratch:
    """One request's temporary storage. Its files are removed when the `async with` ends."""

    def __init__(self, folder: Path) -> None:
        self.memory_left = _MOST_IN_MEMORY
        self._folder = folder
        self._paths: list[Path] = []

    async def __aenter__(self) -> "Scratch":
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._paths:
            await asyncio.to_thread(self._remove)

    def _remove(self) -> None:
        for path in self._paths:
            _remove(path)

    def new_folder(self) -> Path:
        self._paths.append(self._folder / secrets.token_hex(16))
        self._paths[-1].mkdir(0o700)
        return self._paths[-1]

    def new_file(self) -> Path:
        self._paths.append(self._folder / secrets.token_hex(16))
        self._paths[-1].touch(0o600)
        return self._paths[-1]


class UploadBuffer:
    """Collects one file or body as it arrives. It holds no file open, since a slow client may take hours."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._held = bytearray()
        self._path: Path | None = None
        self._hash = hashlib.sha256()
        self._size = 0

    def write(self, chunk: bytes | bytearray) -> None:
        self._hash.update(chunk)
        self._size += len(chunk)
        if self._size <= min(LARGEST_IN_MEMORY, self._scratch.memory_left):
            self._held += chunk
            return
        try:
            self._path = self._path or self._scratch.new_file()
            with self._path.open("ab") as file:
                file.writelines((self._held, chunk))
        except OSError as error:
            raise Unavailable(f"Files cannot be stored now: {error.strerror}. Try again later.") from error
        self._held.clear()

    def finish(self, name: str, content_type: str | None) -> Upload:
        self._scratch.memory_left -= len(self._held)
        return Upload(name, content_type, self._size, self._hash.hexdigest(), self._path or bytes(self._held))
