"""Opens an installation's database, files and key, and makes sure that they belong together."""

import stat
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from formrelay.base.errors import SetupError
from formrelay.base.keys import Keys, create_key_file
from formrelay.base.settings import StorageSettings
from formrelay.store.engine.backend import Backend
from formrelay.store.engine.database import NO_OWNER, Database
from formrelay.store.engine.sqlite import Sqlite
from formrelay.store.engine.transaction import Transaction
from formrelay.store.files import markers
from formrelay.store.files.file_store import FileStore, FolderStore
from formrelay.store.files.reserve import DiskReserve
from formrelay.store.files.scratch import using_scratch
from formrelay.store.migrations import migrate
from formrelay.store.queries import installation


@dataclass(frozen=True)
class KeylessStore:
    """The database and files without the key, for work that needs no secret. On PostgreSQL it needs no data folder."""

    database: Database
    files: FileStore
    unremoved: set[str] = field(default_factory=set, kw_only=True)  # erased files that could not be removed yet


@dataclass(frozen=True)
class Store(KeylessStore):
    keys: Keys
    scratch: Path  # for uploads while their request lasts
    reserve: DiskReserve


@asynccontextmanager
async def open_store(
    settings: StorageSettings, *, serving: bool = False, reserve_bytes: int = 0
) -> AsyncIterator[Store]:
    """Open a store, creating what is missing and migrating what is old. `serving` is for the process that delivers."""
    backend, files = open_backend(settings), open_files(settings)
    scratch = prepare_folder(settings.data_dir)
    async with open_database(backend) as database:
        keys = await matching_keys(database, key_path(settings))
        if serving:
            await backend.leases.join()
            database.scrubs_at_close = True  # also for what an earlier run deleted before it crashed
            await markers.mark_and_check(database, files, alone=backend.embedded)
        folders = [scratch, files.folder] if isinstance(files, FolderStore) else [scratch]
        with using_scratch(scratch) if serving else nullcontext():
            yield Store(database, files, keys, scratch, DiskReserve(database, folders, reserve_bytes))


@asynccontextmanager
async def open_keyless(settings: StorageSettings, *, or_else: SetupError | None = None) -> AsyncIterator[KeylessStore]:
    """Open a store without its key. The first server chooses the key, and may have another data folder."""
    backend, files = open_backend(settings), open_files(settings)
    if backend.embedded and not or_else:
        prepare_folder(settings.data_dir)
    async with open_database(backend, or_else=or_else) as database:
        yield KeylessStore(database, files)


@asynccontextmanager
async def open_database(backend: Backend, *, or_else: SetupError | None = None) -> AsyncIterator[Database]:
    """Open and migrate a database. With `or_else`, one that was never set up is left alone and raises that."""
    database = Database(backend)
    try:
        try:
            migrate(backend, or_else)
        except OSError as error:
            raise unusable(error) from None
        yield database
    finally:
        await database.close()


def open_backend(settings: StorageSettings) -> Backend:
    if not settings.database:
        return Sqlite(settings.data_dir / "formrelay.db")
    if not settings.database.startswith(("postgresql://", "postgres://")):
        raise SetupError("--database must begin with postgresql://. For SQLite, leave it out and give --data-dir.")
    from formrelay.store.engine.postgres.backend import Postgres  # psycopg is slow to import

    return Postgres(settings.database)


def open_files(settings: StorageSettings) -> FileStore:
    if not settings.files or "://" not in settings.files:
        return FolderStore(Path(settings.files or settings.data_dir / "files"))
    if not settings.files.startswith("s3://"):
        raise SetupError("--files must be a folder or s3://BUCKET/PREFIX. A server's address goes in AWS_ENDPOINT_URL.")
    try:
        from formrelay.store.files.s3 import BucketStore
    except ImportError:
        raise SetupError("--files s3://… needs the S3 client. Install formrelay[s3].") from None
    return BucketStore(settings.files)


def key_path(settings: StorageSettings) -> Path:
    return settings.key_file or settings.data_dir / "key"


def unusable(error: OSError) -> SetupError:
    return SetupError(
        f"Cannot use {error.filename}: {error.strerror}. Fix its permissions, or choose another --data-dir."
    )


def prepare_folder(folder: Path) -> Path:
    """Create the data folder, make it private, and return its scratch folder."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if (mode := stat.S_IMODE(folder.stat().st_mode)) & 0o077:
            folder.chmod(mode & 0o700)
        scratch = folder / "scratch"
        scratch.mkdir(0o700, exist_ok=True)
    except OSError as error:
        raise unusable(error) from None
    return scratch


async def matching_keys(database: Database, path: Path) -> Keys:
    def first_key(tx: Transaction) -> str:
        if identity := installation.get(tx, "key"):  # a node that started at the same time was first
            return identity
        if not path.exists():
            create_key_file(path)
        identity = Keys.load(path).identity
        installation.put(tx, "key", identity)
        return identity

    remedy = "Put it back" if database.backend.embedded else "Copy it from another node"
    try:
        expected = await database.read(lambda tx: installation.get(tx, "key"))
        expected = expected or await database.write(NO_OWNER, first_key)
        if not path.exists():
            raise SetupError(
                f"The key {path} is missing, and this database's secrets need it. {remedy}, or give --key-file."
            )
        keys = Keys.load(path)
    except OSError as error:
        raise unusable(error) from None
    if keys.identity != expected:
        raise SetupError(
            f"The key {path} is not the one that this database was set up with. {remedy}, or give --key-file."
        )
    return keys
