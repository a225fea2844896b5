"""The mirror: its server, the journal that the server keeps, and the files that it ends with."""

import os
import secrets
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from benchmarks.soak import survey
from benchmarks.soak.record import Arrival, Copy, Record
from benchmarks.soak.servers import Server


class Mirror(Server):
    ready = "Listening"

    def __init__(self, folder: Path, forms: int, record: Record) -> None:
        super().__init__(survey.MIRROR.name, folder)
        self._record = record
        self._password = secrets.token_hex(16)
        self._root, self._journal = self.log.with_suffix(""), self.log.with_suffix(".journal")
        self._journal.touch()
        self._read_to = 0
        self._seen: set[tuple[str, ...]] = set()
        for form in range(forms):
            (self._root / str(form)).mkdir(parents=True)

    def url(self, form: int) -> str:
        return f"ftp://soak:{self._password}@127.0.0.1:{self.port}/{form}"

    @property
    def taken(self) -> int:
        return len(self._seen)

    async def start(self) -> None:
        program = (sys.executable, "-m", "benchmarks.soak.receivers.ftp_server")
        variables = os.environ | {"FTP_PASSWORD": self._password}
        await self._run(*program, self.port, self._root, self._journal, env=variables)

    def read_journal(self) -> None:
        with self._journal.open("rb") as journal:
            journal.seek(self._read_to)
            lines = [line for line in journal if line.endswith(b"\n")]
        for line in lines:
            self._read_to += len(line)
            form, at, respondent_id, revision, event = line.decode().split()
            self._seen.add((respondent_id, revision, event))
            arrival = Arrival(float(at), int(respondent_id), int(revision), event)
            self._record.arrivals[self.name, int(form)].append(arrival)

    def read_copies(self) -> None:
        """Every folder counts as a copy. One with no whole payload has revision 0."""
        copies = self._record.copies[self.name] = {}
        for folder in self._root.glob("*/*"):
            files = {path.name: path.read_bytes() for path in folder.iterdir()}
            copy = copies[int(folder.parent.name), int(folder.name.rpartition("-")[2])] = Copy(0, 0, files)
            with suppress(KeyError, msgspec.DecodeError):
                payload = survey.read_payload(files.pop("submission.json"))
                copy.revision, copy.answers = payload.respondent.revision, payload.digest()
