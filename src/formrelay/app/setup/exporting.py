"""Writes an account's set-up as a zip archive of formrelay.toml and the files that it names."""

import io
import re
from collections.abc import AsyncIterator
from functools import partial
from itertools import count
from pathlib import PurePosixPath
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import msgspec
import tomli_w
from msgspec.structs import asdict

from formrelay.app.access import Caller
from formrelay.app.destinations.configuration import Destinations, ShownDestination
from formrelay.app.forms.downloads import Download, FormDownloads
from formrelay.app.setup.document import FILE_NAME, FILE_SUFFIX, FormEntry, ModelEntry, Setup, VersionEntry
from formrelay.app.setup.history import Published, files_digest, with_model_ids
from formrelay.app.setup.model_files import write_model
from formrelay.app.setup.variables import Variables, escaped, is_secret_url
from formrelay.base.threads import run_in_thread
from formrelay.destinations.settings import DEFAULT_KIND, Secrets
from formrelay.sources.registry import TOOLS
from formrelay.store.engine.transaction import Transaction
from formrelay.store.opening import Store
from formrelay.store.queries import destinations, forms, models, silence, sources
from formrelay.store.queries.forms import StoredForm, Version
from formrelay.store.queries.sources import SourceSettings

_DEVICE_NAME = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)")  # Windows has no file of such a name


class SetupExports:
    def __init__(self, store: Store, downloads: FormDownloads, configured: Destinations) -> None:
        self._parts = store, downloads, configured

    async def archive(self, caller: Caller) -> Download:
        caller.check_all_forms()
        content = await _Export(caller, *self._parts).write()

        async def whole() -> AsyncIterator[bytes]:
            yield content

        return Download(whole(), "formrelay-setup.zip", "application/zip", len(content))


def _as_toml(setup: Setup) -> str:
    """Each entry is a `[[table]]`. The library would write short lists inline, and then no such table can be added."""

    def table(entry: Any, *path: str) -> str:
        for name in reversed(path):
            entry = {name: entry}
        heading, _, rest = tomli_w.dumps(entry).partition("\n")
        return f"[{heading}]\n{rest}"

    document = msgspec.to_builtins(setup)
    tables = [table(model, "models") for model in document.get("models", ())]
    for form in document.get("forms", ()):
        lists = {name: form.pop(name, ()) for name in ("versions", "destinations")}
        tables += [table(form, "forms"), *(table(each, "forms", name) for name in lists for each in lists[name])]
    return "\n".join(tables)


class _Export:
    def __init__(self, caller: Caller, store: Store, downloads: FormDownloads, configured: Destinations) -> None:
        self._caller = caller
        self._store = store
        self._read = partial(store.database.read, slow=True)
        self._downloads = downloads
        self._destinations = configured
        self._variables = Variables()
        self._buffer = io.BytesIO()
        self._archive = ZipFile(self._buffer, "w")
        self._taken: set[str] = set()

    async def write(self) -> bytes:
        owner_id, setup = self._caller.owner_id, Setup()
        for model in await self._read(lambda tx: models.of_owner(tx, owner_id)):
            objects = await self._read(partial(models.objects, model_id=model.id))
            file = await run_in_thread(partial(write_model, model, objects))
            path = await self._add("models", f"{model.key}.csv", file.content)
            setup.models.append(ModelEntry(model.key, path, file.id_column, file.name_pattern))
        for form in await self._read(lambda tx: forms.of_owner(tx, owner_id)):
            setup.forms.append(await self._form(form))
        head = "# Apply this set-up with: formrelay setup apply FOLDER\n"
        if self._variables.names:
            head += "# It needs these variables:\n" + "".join(f"#   {name}\n" for name in self._variables.names)
        await self._put(FILE_NAME, f"{head}\n{_as_toml(setup)}".encode())
        if setup.forms:  # Git would otherwise change line ends on Windows, which counts as an edit
            await self._put("forms/.gitattributes", b"* -text\n")
        self._archive.close()
        return self._buffer.getvalue()

    async def _form(self, form: StoredForm) -> FormEntry:
        folder, entry = self._free_path("forms", form.key), FormEntry(form.key, [])
        media_paths: dict[tuple[str, str], str] = {}
        for version in await self._read(lambda tx: forms.history(tx, form.id)):
            entry.versions.append(await self._version(form, version, f"{folder}/v{version.version}", media_paths))
        if expectation := await self._read(lambda tx: silence.of_form(tx, form.id)):
            entry.expect_every = expectation.expect_every
        if source := await self._read(lambda tx: sources.of_form(tx, form.id)):
            entry.source = self._source(form, source.settings)
        for each in await self._read(lambda tx: destinations.of_form(tx, form.id)):
            shown = await self._destinations.get(self._caller, each.id)
            entry.destinations.append(await self._destination(form, folder, shown, each.open_secrets(self._store.keys)))
        return entry

    async def _version(
        self, form: StoredForm, version: Version, folder: str, media_paths: dict[tuple[str, str], str]
    ) -> VersionEntry:
        file = await self._downloads.get(self._caller, str(form.id), version.version, None)
        content = b"".join([chunk async for chunk in file.content])

        def read(tx: Transaction) -> tuple[bytes, bytes | None]:
            name, original = forms.original_file(tx, form.id, version.version)
            published = Published(
                files_digest(content, {each.name: each.md5 for each in version.media}),
                bool(original),
                name,
                {each.name: each.type for each in version.media},
                version.served_version,
                version.phone_problems,
                version.missing_media,
                with_model_ids(forms.definition(tx, form.id, version.version), {}),
            )
            # Not indented: it is for no person to edit, and must stay within the limit on a file's size.
            return msgspec.json.encode(published) + b"\n", forms.xform(tx, form.id, version.version)

        published, xform = await self._read(read)
        entry = VersionEntry(await self._add(folder, file.name, content))
        entry.published = await self._add(folder, "published.json", published)
        if xform:
            entry.xform = await self._add(folder, "published.xml", xform)
        for medium in version.media:
            if (key := (medium.name, medium.md5)) not in media_paths:
                stored = b"".join([chunk async for chunk in self._store.files.read(medium.id)])
                media_paths[key] = await self._add(f"{folder}/media", medium.name, stored)
            entry.media[medium.name] = media_paths[key]
        return entry

    def _source(self, form: StoredForm, settings: SourceSettings) -> dict[str, Any]:
        entry = {name: escaped(value) for name, value in asdict(settings).items() if value is not None}
        names = (each.name for each in TOOLS[settings.type].credentials)
        auth = {name: self._variables.reference(form.key, "source", name) for name in names}
        return entry | {"every": settings.every or False, "auth": auth}

    async def _destination(
        self, form: StoredForm, folder: str, shown: ShownDestination, secrets: Secrets
    ) -> dict[str, Any]:
        settings, own = shown.settings, shown.type
        variable = partial(self._variables.reference, form.key, settings.name or "")
        has_secret_url = is_secret_url(settings.url)
        entry = {"name": escaped(settings.name), "url": variable("url") if has_secret_url else escaped(settings.url)}
        if settings.kind != DEFAULT_KIND:
            entry["kind"] = settings.kind
        if shown.when:
            entry["when"] = escaped(shown.when)
        for name, field in own.fields.items():
            value, member = getattr(secrets if field.encrypted else settings, name), field.member
            if value == field.default:
                continue
            if field.hidden and field.shape == "headers":
                value = {header: text and variable(header) for header, text in value.items()}
            elif field.hidden or (name.endswith("url") and (has_secret_url or is_secret_url(value))):
                value = value and variable(name)
            elif field.shape == "lines":
                path = await self._add(f"{folder}/destinations", f"{settings.name}-{name}.txt", value.encode())
                value, member = path, member + FILE_SUFFIX
            else:
                value = int(value) if isinstance(value, float) and value.is_integer() else escaped(value)
            table = entry.setdefault("auth", {}) if name in own.auth_fields else entry
            (table.setdefault(field.setting.inside, {}) if field.setting.inside else table)[member] = value
        return entry | {name: escaped(settings.unused[name]) for name in sorted(settings.unused)}

    def _free_path(self, folder: str, name: str) -> str:
        """A path that is safe on every system, and differs from all others by more than letter case."""
        plain = re.sub(r"[^A-Za-z0-9._-]+", "_", name)[-80:].strip(".") or "_"
        path = PurePosixPath(folder, "_" * bool(_DEVICE_NAME.match(plain)) + plain)
        paths = (str(path if number == 1 else path.with_stem(f"{path.stem}-{number}")) for number in count(1))
        free = next(each for each in paths if each.lower() not in self._taken)
        self._taken |= {free.lower(), f"{folder}/media".lower()}
        return free

    async def _add(self, folder: str, name: str, content: bytes) -> str:
        await self._put(path := self._free_path(folder, name), content)
        return path

    async def _put(self, path: str, content: bytes) -> None:
        member = ZipInfo(path)  # with no time, so that equal set-ups give equal archives
        member.external_attr = 0o644 << 16
        await run_in_thread(lambda: self._archive.writestr(member, content, ZIP_DEFLATED))
