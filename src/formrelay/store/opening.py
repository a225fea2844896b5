"""Opens an installation's database, files and key, and makes sure that they belong together."""

import stat
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from formrelay.errors import SetupError
from formrelay.keys import Keys, create_key_file
from formrelay.settings import StorageSettings
from formrelay.store import installation
from formrelay.store.backend import Backend
from formrelay.store.database import NO_OWNER, Database
from formrelay.store.file_store import FileStore, FolderStore
from formrelay.store.migrations import migrate
from formrelay.store.sqlite import Sqlite
from formrelay.store.transaction import Transaction


@dataclass(frozen=True)
class Store:
    database: Database
    files: FileStore
    keys: Keys
    scratch: Path  # for uploads while their request lasts


@asynccontextmanager
async def open_store(settings: StorageSettings, *, serving: bool = False) -> AsyncIterator[Store]:
    """Creates what is missing and migrates what is old. `serving` is for the process that delivers."""
    try:
        scratch = _prepare_folder(settings.data_dir)
        backend: Backend = Sqlite(settings.data_dir / "formrelay.db")
        files = FolderStore(Path(settings.files or settings.data_dir / "files"))
    except OSError as error:
        raise _unusable(error) from None
    database = Database(backend)
    try:
        migrate(backend)
        if serving:
            backend.start_serving()
        key_file = settings.key_file or settings.data_dir / "key"
        keys = await database.write(NO_OWNER, lambda tx: _matching_keys(tx, key_file))
        yield Store(database, files, keys, scratch)
    finally:
        await database.close()


def _unusable(error: OSError) -> SetupError:
    return SetupError(
        f"Cannot use {error.filename}: {error.strerror}. Mend its permissions, or choose another --data-dir."
    )


def _prepare_folder(folder: Path) -> Path:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if (mode := stat.S_IMODE(folder.stat().st_mode)) & 0o077:
        folder.chmod(mode & 0o700)
    scratch = folder / "scratch"
    scratch.mkdir(0o700, exist_ok=True)
    return scratch


def _matching_keys(tx: Transaction, path: Path) -> Keys:
    expected = installation.get(tx, "key")
    try:
        if not path.exists():
            if expected:
                raise SetupError(
                    f"The key {path} is missing, and this database's secrets need it. Put it back, or give --key-file."
                )
            create_key_file(path)
        keys = Keys.load(path)
    except OSError as error:
        raise _unusable(error) from None
    if expected is None:
        installation.put(tx, "key", keys.identity)
    elif expected != keys.identity:
        raise SetupError(
            f"The key {path} is not the one that this database was set up with. Give that one: --key-file."
        )
    return keys
