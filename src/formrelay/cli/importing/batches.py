"""Sends records to a form in batches that keep their order, and counts the results."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from formrelay.base.errors import TooLarge
from formrelay.base.limits import MIB
from formrelay.cli.client import Client, Encoded, Part, encode_parts, segment
from formrelay.cli.importing.inputs import Entry
from formrelay.cli.output import note
from formrelay.formats.xforms.instance import INCOMPLETE

_MOST_RECORDS = 200
_MOST_BYTES = 8 * MIB
_MOST_FILES = 200  # each is open while its request is sent
# The server writes each part beyond these bytes to a file, which costs more than a request does for many records.
_BYTES_IN_MEMORY, _MANY_RECORDS = 230 * 1024, 20
_MOST_REFUSALS_KEPT = 1000


class Refusal(Struct):
    place: str
    detail: str


class Summary(Struct):
    new: int = 0
    changed: int = 0
    known: int = 0
    refused: int = 0
    refusals: list[Refusal] = field(default_factory=list)

    def count(self, entry: Entry, result: dict[str, Any]) -> None:
        if result["result"] == "refused":
            self.refuse(entry.place, result["detail"])
        else:
            setattr(self, result["result"], getattr(self, result["result"]) + 1)

    def refuse(self, place: str, detail: str) -> None:
        note(f"Refused {place}: {detail}")
        self.refused += 1
        if len(self.refusals) < _MOST_REFUSALS_KEPT:
            self.refusals.append(Refusal(place, detail))

    def __str__(self) -> str:
        return f"{self.new:,} new, {self.changed:,} changed, {self.known:,} known, {self.refused:,} refused"


class Batcher(Struct, frozen=True):
    client: Client
    form: str
    mode: str | None = None  # "dry_run" or "check"

    def send(self, entries: Iterable[Entry]) -> Iterator[tuple[Entry, dict[str, Any]]]:
        """Sends the entries in order, and yields each with its result."""
        batches = ((batch, _encoded(batch)) for batch in _batches(entries))
        with ThreadPoolExecutor(1) as ahead:  # which makes the next batch ready while the server takes one
            following = ahead.submit(next, batches, None)
            while ready := following.result():
                following = ahead.submit(next, batches, None)
                yield from self._send_batch(*ready)

    def _send_batch(self, batch: list[Entry], encoded: Encoded | None = None) -> Iterator[tuple[Entry, dict[str, Any]]]:
        while batch:
            try:
                first = batch[0]
                if encoded:
                    results, encoded = self._post(encoded), None
                elif len(batch) == 1 and first.kind == "instance" and first.instance_id and not first.relatives:
                    results = [self._send_in_pieces(first)]
                else:
                    results = self._send_with_relatives(batch)
            except TooLarge as error:
                if len(batch) > 1:  # this server's limit is lower than a batch
                    yield from self._send_batch(batch[: len(batch) // 2])
                    yield from self._send_batch(batch[len(batch) // 2 :])
                    return
                results = [] if first.relatives else [{"result": "refused", "status": "413", "detail": str(error)}]
            if not results:  # the relatives alone filled the request, so only the later half is tried again
                batch[0] = replace(first, relatives=first.relatives[(len(first.relatives) + 1) // 2 :])
            yield from zip(batch, results, strict=False)
            batch = batch[len(results) :]

    def _send_with_relatives(self, batch: list[Entry]) -> list[dict[str, Any]]:
        """Sends a batch, or its start, and gives the results of its own entries."""
        sent: list[tuple[Entry, bool]] = []
        numbers: set[int] = set()
        for entry in batch:
            missing = [each for each in entry.relatives if each.number not in numbers]
            if sent and len(sent) + len(missing) >= _MOST_RECORDS:
                break
            sent += [*((each, False) for each in missing), (entry, True)]
            numbers.update(each.number for each in (*missing, entry))
        results = self._post([part for entry, _ in sent for part in _parts(entry, entry.files)])
        return [result for (_, is_own), result in zip(sent, results, strict=False) if is_own]

    def _send_in_pieces(self, entry: Entry) -> dict[str, Any]:
        """Sends an instance in several requests, as a phone does, so that its files may exceed one request's limit."""
        pieces = list(_pieces(entry.files))
        results = []
        for piece in pieces[:1] if self.mode else pieces:
            more: list[Part] = [] if self.mode or piece is pieces[-1] else [("file", (INCOMPLETE, b"yes", None))]
            results += self._post(_parts(entry, piece) + more)
            if results[-1]["result"] == "refused":
                return results[-1]
        return next((result for result in results if result["result"] != "known"), results[0])

    def _post(self, parts: list[Part] | Encoded) -> list[dict[str, Any]]:
        path, query = f"/forms/{segment(self.form)}/submissions/batch", {self.mode: "true"} if self.mode else {}
        body = {"files": parts} if isinstance(parts, list) else {"content": parts.content, "headers": parts.headers}
        results: list[dict[str, Any]] = self.client.call("POST", path, query=query, **body)["items"]
        return results


def _batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    held_bytes = held_files = body_bytes = 0
    for entry in entries:
        size = len(entry.body) + (sum(file.stat().st_size for file in entry.files) if entry.files else 0)
        too_much = held_bytes + size > _MOST_BYTES or held_files + len(entry.files) > _MOST_FILES
        would_spill = len(batch) >= _MANY_RECORDS and body_bytes + len(entry.body) > _BYTES_IN_MEMORY
        if len(batch) == _MOST_RECORDS or too_much or would_spill:
            yield batch
            batch, held_bytes, held_files, body_bytes = [], 0, 0, 0
        batch.append(entry)
        held_bytes += size
        held_files += len(entry.files)
        body_bytes += len(entry.body)
    yield batch


def _encoded(batch: list[Entry]) -> Encoded | None:
    """The request for a batch of several records that need neither files nor relatives."""
    if len(batch) < 2 or any(entry.files or entry.relatives for entry in batch):
        return None
    return encode_parts([part for entry in batch for part in _parts(entry, ())])


def _parts(entry: Entry, files: Iterable[Path]) -> list[Part]:
    parts: list[Part] = [(entry.kind, (None, entry.body, None))]
    if entry.origin:
        parts.append(("origin", (None, entry.origin.encode(), None)))
    return parts + [("file", file) for file in files] if files else parts


def _pieces(files: Iterable[Path]) -> Iterator[list[Path]]:
    piece: list[Path] = []
    size = 0
    for file in files:
        if piece and (size + file.stat().st_size > _MOST_BYTES or len(piece) == _MOST_FILES):
            yield piece
            piece, size = [], 0
        piece.append(file)
        size += file.stat().st_size
    yield piece
