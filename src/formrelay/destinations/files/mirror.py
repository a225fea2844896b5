"""A mirror: a folder for each submission, with exactly its current files.

The server is never listed, since it may hold other people's files. Each path is noted before it is touched, and only
noted paths are removed. So an attempt can be cut short anywhere, and the next, of whichever event, puts it right.

A node that has lost its queue may still finish an attempt, beside or after its successor's. Whichever of them finds the
note changed keeps the paths of both, all in doubt, and the late node then has the submission sent again.
"""

import asyncio
from collections.abc import Collection, Mapping
from weakref import WeakValueDictionary

import msgspec
from msgspec import Struct

from formrelay.destinations.files.settings import FileMessage
from formrelay.destinations.files.transfer import Content, Folder, Transfer, part_path
from formrelay.destinations.memory import Memory

# Submissions share the folders above their own. One must not remove such a folder while another is moving in.
_shared_folders: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()


class _Placed(Struct):
    """What formrelay has put in one place for one submission."""

    revision: int = 0  # the last that was completed
    files: dict[str, str | None] = {}  # each path with its digest; None if it may be missing, or hold anything


_read_note = msgspec.json.Decoder(dict[str, _Placed]).decode


class MirrorChange(Transfer):
    """Makes a submission's files in a mirror be `files`, which are in one folder and end with the payload.

    `place` names the server, the account and the folder. What was put in another place is left alone, but stays noted,
    since the destination may return there.
    """

    def __init__(self, message: FileMessage, files: Mapping[str, Content], place: str, memory: Memory) -> None:
        super().__init__(files)
        self._message = message
        self._files = files
        self._place = place
        self._memory = memory
        self._noted: bytes | None = None  # the note as this attempt last saw it
        self._intended: dict[str, _Placed] | None = None  # what it has noted, and may have touched

    async def run(self, folder: Folder) -> None:
        places = await self._recall()
        before = places.get(self._place, _Placed())
        changed = self._changed(before)
        parts = [part_path(path) for path in changed] if folder.renames else []
        stale = [path for path in reversed(before.files) if path not in self._files]  # the payload first
        if changed or stale:
            places[self._place] = _Placed(before.revision, before.files | dict.fromkeys([*parts, *changed, *stale]))
            await self._remember(places)
            self._intended = places

        # On a server that ignores case these are the same files as the new ones, so they cannot be removed afterwards.
        folded = {path.casefold() for path in self._files}
        await self._remove(folder, [path for path in stale if path.casefold() in folded])
        for own in _folders_of(changed):
            await self._make_folders(folder, own)
        for path in changed:
            await self._upload(folder, path, self._files[path])
        await self._remove(folder, [path for path in stale if path.casefold() not in folded])
        for own in _folders_of(stale) - _folders_of(self._files):
            await self._remove_folders(folder, own)

        if self._files:
            digests: dict[str, str | None] = {path: content.digest for path, content in self._files.items()}
            await self._remember(places | {self._place: _Placed(self._message.revision.number, digests)})

    async def conclude(self, *, delivered: bool) -> None:
        if delivered and not self._files:
            if self._noted:
                await self._remember(None, wait=True)
        elif self._intended and not delivered:
            await self._remember(self._intended, wait=True)

    def _changed(self, before: _Placed) -> list[str]:
        """The paths to upload. A repeat uploads them all, so that a replay or a backfill repairs the folder."""
        is_edit = self._message.event == "modified" and self._message.revision.number > before.revision
        return [
            path for path, content in self._files.items() if not is_edit or before.files.get(path) != content.digest
        ]

    async def _recall(self) -> dict[str, _Placed]:
        note = await self._memory.recall(self._message.destination_id, self._message.revision.respondent_id)
        self._noted = note.content if note else None
        places = _read_note(note.content) if note else {}
        if note and note.in_doubt:
            return {place: _Placed(0, dict.fromkeys(placed.files)) for place, placed in places.items()}
        return places

    async def _remember(self, places: dict[str, _Placed] | None, *, wait: bool = False) -> None:
        content, written = None if places is None else msgspec.json.encode(places), None

        def unless_overtaken(stored: bytes | None) -> bytes | None:
            nonlocal written
            if stored in (self._noted, content):
                written = content
            else:
                written = _all_in_doubt(_read_note(stored) if stored else {}, self._intended or {}, places or {})
            return written

        subject = self._message.destination_id, self._message.revision.respondent_id
        await self._memory.amend(*subject, unless_overtaken, wait=wait)
        if written == content:
            self._noted = content

    async def _remove(self, folder: Folder, paths: list[str]) -> None:
        for path in paths:
            await folder.remove(path)
            self._progressed()

    async def _make_folders(self, folder: Folder, own: str) -> None:
        if await folder.make_folder(own) or "/" not in own:
            return
        async with self._lock(own):
            for shared in _folders_above(own):
                if await folder.make_folder(shared):
                    await self._memory.remember(self._message.destination_id, self._made(shared), b"")
            await folder.make_folder(own)

    async def _remove_folders(self, folder: Folder, own: str) -> None:
        """Remove a submission's folder, and those above it that formrelay made, as far as they are empty."""
        destination_id = self._message.destination_id
        await folder.remove_folder(own)
        async with self._lock(own):
            for shared in reversed(_folders_above(own)):
                if await self._memory.recall(destination_id, self._made(shared)) and await folder.remove_folder(shared):
                    await self._memory.erase(destination_id, self._made(shared))

    def _made(self, shared: str) -> str:
        """The subject of the note that says that formrelay made a folder."""
        return f"{self._place} {shared}"

    def _lock(self, own: str) -> asyncio.Lock:
        return _shared_folders.setdefault((self._place, own.partition("/")[0].casefold()), asyncio.Lock())


class MirrorTest(Transfer):
    """Tries every right that a mirror needs, in a folder that no submission has, and leaves nothing."""

    def __init__(self, path: str, content: Content) -> None:
        super().__init__([path])
        self._content = content

    async def run(self, folder: Folder) -> None:
        [path], [own] = self.paths, _folders_of(self.paths)
        await folder.make_folder(own)
        await self._upload(folder, path, self._content)
        await folder.remove(path)
        await folder.remove_folder(own)


def _all_in_doubt(*notes: dict[str, _Placed]) -> bytes:
    merged: dict[str, _Placed] = {}
    for note in notes:
        for place, placed in note.items():
            merged.setdefault(place, _Placed()).files.update(dict.fromkeys(placed.files))
    return msgspec.json.encode(merged)


def _folders_of(paths: Collection[str]) -> set[str]:
    return {path.rpartition("/")[0] for path in paths}


def _folders_above(path: str) -> list[str]:
    """Outermost first."""
    return [path[:position] for position, character in enumerate(path) if character == "/"]
