"""Keeps some disk space free, since recording a delivery and deleting a submission both need to write."""

import asyncio
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from formrelay.base.errors import Unavailable
from formrelay.store.engine.database import Database

log = logging.getLogger(__name__)

_LARGEST_SHARE = 20  # a small disk keeps one part in this many


class DiskReserve:
    def __init__(self, database: Database, folders: Sequence[Path], reserve_bytes: int) -> None:
        self._database = database
        self._folders = folders
        self._reserve_bytes = reserve_bytes
        self._reached = False
        self._shared_room: float | None = None

    def check_for_files(self, size: int) -> None:
        """Refuse files whose size would reach into the reserve."""
        if size > self._room():
            raise self._refusal()

    async def check_for_rows(self) -> None:
        """Refuse new rows if the reserve is reached. They may still use the space that deleted rows have left."""
        if (room := self._shared_room) is None:  # one look serves all the requests that have arrived together
            room = self._shared_room = self._room()
            asyncio.get_running_loop().call_soon(setattr, self, "_shared_room", None)
        if room < 0 and (reusable := await self._database.read(self._database.backend.reusable_bytes)):
            room = min(room + reusable, self._room(share=0.5))
        if room < 0:
            raise self._refusal()
        self._reached = False

    def _room(self, share: float = 1) -> float:
        """The bytes that are free beyond a share of the reserve, on the fullest of the disks."""
        room = float("inf")
        for folder in self._folders:
            with suppress(OSError):  # whatever writes there will say what is wrong
                disk = os.statvfs(folder)
                reserve = min(self._reserve_bytes, disk.f_blocks * disk.f_frsize // _LARGEST_SHARE)
                if disk.f_blocks:  # some network file systems tell no sizes
                    room = min(room, disk.f_bavail * disk.f_frsize - share * reserve)
        return room

    def _refusal(self) -> Unavailable:
        reason = "the disk is full, apart from a reserve for delivering and deleting (--disk-reserve-bytes)"
        if not self._reached:
            log.error("New data is refused: %s.", reason)
        self._reached = True
        return Unavailable(f"This cannot be stored now: {reason}. Try again later.")
