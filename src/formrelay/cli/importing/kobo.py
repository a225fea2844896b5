"""One pull of a Kobo project: its form, its new and changed records, and those that were deleted."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

from msgspec import field

from formrelay.base import exact_json
from formrelay.base.errors import BadContent, Conflict, NotFound, SetupError, TooLarge, Unauthenticated, quoted
from formrelay.base.limits import Limits
from formrelay.cli.client import Client, Part, segment
from formrelay.cli.importing.batches import Batcher, Summary
from formrelay.cli.importing.inputs import Entry
from formrelay.cli.importing.kobo_api import KoboApi
from formrelay.cli.output import note, progress
from formrelay.formats.kobo import is_asset, kobo_digest, kobo_identity

_LIMITS = Limits()
_CHOICE_FILES = (".csv", ".xml", ".geojson")
_MOST_GONE_NAMED = 100


class PullSummary(Summary):
    form: str = ""
    gone: int = 0
    gone_ids: list[str] = field(default_factory=list)
    deleted: int = 0
    complete: bool = True  # whether Kobo's listing can be trusted to hold every record


class _Listed(NamedTuple):
    key: str | None
    digest: str


class Inventory(AbstractContextManager["Inventory"]):
    """The Kobo records that formrelay has and those that Kobo lists, kept on disk so that memory stays constant."""

    def __init__(self, stored: Iterable[dict[str, Any]]) -> None:
        self.listed = 0  # different records
        self._database = sqlite3.connect("")
        self._database.executescript(
            "CREATE TABLE stored (key TEXT PRIMARY KEY, id, digest, deleted);CREATE TABLE listed (key TEXT PRIMARY KEY)"
        )
        self._database.executemany("INSERT INTO stored VALUES (:key, :id, :digest, :deleted)", stored)

    def __exit__(self, *exception: object) -> None:
        self._database.close()

    def mark_listed(self, key: str) -> bool:
        """Notes that Kobo listed a record. Returns False if it was listed before, which happens when pages shift."""
        first = self._database.execute("INSERT OR IGNORE INTO listed VALUES (?)", [key]).rowcount
        self.listed += first
        return bool(first)

    def is_current(self, record: _Listed) -> bool:
        found = self._database.execute("SELECT 1 FROM stored WHERE key = ? AND (deleted OR digest = ?)", record)
        return found.fetchone() is not None

    def unlisted(self) -> Iterator[tuple[str, str]]:
        """Yields Kobo's `_id` and the submission's id for each stored record that Kobo did not list."""
        return self._database.execute(
            "SELECT key, id FROM stored WHERE NOT deleted AND key NOT IN (SELECT key FROM listed) ORDER BY rowid"
        )


class Pull:
    def __init__(self, kobo: KoboApi, client: Client, language: str | None, delete: bool) -> None:
        self.summary = PullSummary()
        self._kobo = kobo
        self._client = client
        self._language = language
        self._delete = delete

    def run(self) -> None:
        data = self._kobo.asset()
        asset = _decoded(data)
        if not is_asset(asset) or not asset.get("uid"):
            raise BadContent(f"{self._kobo.url} is not a Kobo project with a form. Check the URL.")
        self.summary.form = form = str(asset["uid"])
        self._publish(asset, self._as_deployed(asset) or data)
        # Taken before Kobo is asked, or a record that its REST service posts meanwhile would seem to have gone.
        with Inventory(self._client.items(f"/forms/{segment(form)}/kobo-records")) as inventory:
            total = str(asset.get("deployment__submission_count"))
            with progress("Pulling", int(total) if total.isdecimal() else None) as advance:
                for entries in self._changes(inventory, advance):
                    for entry, result in Batcher(self._client, form).send(entries):
                        self.summary.count(entry, result)
            if not self.summary.complete:
                note("Kobo's listing was incomplete, or lost records meanwhile, so none counts as gone. Pull again.")
            elif "partial_submissions" in str(asset.get("effective_permissions")):
                note("This Kobo account sees only some of the project's records, so none counts as gone.")
            else:
                self._find_gone(inventory)

    def _as_deployed(self, asset: dict[str, Any]) -> bytes | None:
        """Gives the asset's deployed version.

        Kobo shows the last saved draft, but records are made on the deployed one.
        """
        deployed = asset.get("deployed_version_id")
        if not deployed or deployed == asset.get("version_id"):
            return None
        with suppress(NotFound, Unauthenticated):
            if is_asset(version := _decoded(self._kobo.version(str(deployed)))):
                return exact_json.encode(asset | {"version_id": deployed, "content": version["content"]})
        note(f"Kobo does not show this account the deployed version {quoted(str(deployed))}, so the draft is taken.")
        return None

    def _publish(self, asset: dict[str, Any], data: bytes) -> None:
        files: list[Part] = [("file", ("asset.json", data, "application/json")), *self._choice_files(asset)]
        try:
            self._client.request("POST", "/forms", fields={"language": self._language}, files=files)
        except Conflict as error:  # the records can go to the version that is there
            self.summary.refuse("the form's newest version", str(error))

    def _choice_files(self, asset: dict[str, Any]) -> Iterator[Part]:
        for file in asset.get("files") or ():
            name = str((file.get("metadata") or {}).get("filename"))
            if file.get("file_type") == "form_media" and name.lower().endswith(_CHOICE_FILES):
                try:
                    yield "file", (name, self._kobo.get(str(file.get("content"))), None)
                except (NotFound, SetupError) as error:
                    note(f"{quoted(name)} was not fetched, so a select from it is a text box. {error}")

    def _changes(self, inventory: Inventory, advance: Callable[[int], None]) -> Iterator[list[Entry]]:
        """Yields the new and changed records page by page, so that each page is sent before a later one can fail."""
        expected = 0
        for page in self._kobo.pages():
            before, entries = inventory.listed, []
            for body in map(bytes, page.results):
                identity = _identity(body)
                if identity and identity.key and not inventory.mark_listed(identity.key):
                    continue
                if identity and inventory.is_current(identity):
                    self.summary.known += 1
                else:
                    entries.append(Entry(f"Kobo record {(identity and identity.key) or 'with no _id'}", "kobo", body))
            yield entries
            advance(len(page.results))
            # When a record is deleted meanwhile, the later ones move up and one falls between two pages.
            if page.count is None or page.count < expected:
                self.summary.complete = False
            expected = page.count or 0
            if inventory.listed == before and page.next:  # it would never end
                self.summary.complete = False
                return
        if inventory.listed < expected:
            self.summary.complete = False

    def _find_gone(self, inventory: Inventory) -> None:
        for key, submission_id in inventory.unlisted():
            # Deleting cannot be undone, and pages can shift with no sign in their counts. So ask for the record itself.
            if self._delete and (found := _identity(self._kobo.record(key) or b"")) and found.key == key:
                continue
            self.summary.gone += 1
            if len(self.summary.gone_ids) < _MOST_GONE_NAMED:
                self.summary.gone_ids.append(key)
            if self._delete:
                with suppress(NotFound):
                    self._client.request("DELETE", f"/submissions/{submission_id}")
                    self.summary.deleted += 1


def _decoded(data: bytes) -> Any:
    try:
        return exact_json.decode(data, _LIMITS)
    except BadContent:
        return None


def _identity(body: bytes) -> _Listed | None:
    """Identifies a Kobo record. An invalid one gives None, and is still sent so that the server names the error."""
    document = _decoded(body)
    if not isinstance(document, dict):
        return None
    try:
        return _Listed(kobo_identity(document).key, kobo_digest(document, _LIMITS))
    except TooLarge:
        return _Listed(kobo_identity(document).key, "")
