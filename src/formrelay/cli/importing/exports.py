"""Finds the files that make up one export: its main table, the tables of its repeats, and its media."""

import shutil
import tempfile
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath, PureWindowsPath

from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits
from formrelay.formats.spreadsheets.submissions import holds_entries

MEDIA_FOLDER = "media"
NOT_THE_USERS = (".", "~$", "__MACOSX")  # hidden files, and what Excel and macOS leave about


def is_archive(path: Path) -> bool:
    """Whether a file is a zip of CSV files, as ODK Central and Google Forms make them. A workbook is a zip too."""
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        return "[Content_Types].xml" not in names and any(name.lower().endswith(".csv") for name in names)
    return False


def unpack(path: Path, scratch: Path) -> list[Path]:
    """Unpacks an archive into a new folder in `scratch`, and gives its files other than media."""
    folder, tables = Path(tempfile.mkdtemp(dir=scratch)), []
    try:
        with zipfile.ZipFile(path) as archive:
            if (size := sum(member.file_size for member in archive.infolist())) > shutil.disk_usage(folder).free:
                raise BadContent(f"Unpacked, it needs {size:,} bytes, and {scratch.parent} has less room. Set TMPDIR.")
            for member in archive.infolist():
                parts = PurePosixPath(member.filename).parts
                if not member.is_dir() and not parts[-1].startswith(NOT_THE_USERS) and parts[0] != "__MACOSX":
                    file = Path(archive.extract(member, folder))  # it keeps every name inside the folder
                    tables += [] if MEDIA_FOLDER in parts[:-1] else [file]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise BadContent(f"The zip file is damaged or has a password ({error}). Download it again.") from None
    return tables


class FurtherFiles:
    """Knows which main table each file with a repeat's entries belongs to."""

    def __init__(self, encoding: str | None, limits: Limits) -> None:
        self._encoding = encoding
        self._limits = limits
        self._holds_entries: dict[Path, bool] = {}
        self._folders: dict[Path, list[Path]] = {}
        self.given: list[Path] = []  # all CSV files of this import
        self.used: set[Path] = set()

    def of(self, main: Path) -> list[Path]:
        """Those beside `main` that are named after it, as `visits-members.csv` is, and given ones named after none."""
        if main.suffix.lower() != ".csv" or self.holds_entries(main):
            return []
        if main.parent not in self._folders:
            self._folders[main.parent] = sorted(main.parent.glob("*-*.csv"))
        named = [each for each in self._folders[main.parent] if each.name.startswith(f"{main.stem}-")]
        found = [each for each in named if self.holds_entries(each) and self._main_of(each) == main]
        found += [each for each in self.given if self.holds_entries(each) and self._main_of(each) is None]
        self.used.update(found)
        return list(dict.fromkeys(found))

    def holds_entries(self, path: Path) -> bool:
        if path not in self._holds_entries:
            self._holds_entries[path] = path.is_file() and holds_entries(path, self._encoding, self._limits)
        return self._holds_entries[path]

    def _main_of(self, path: Path) -> Path | None:
        stems = (path.stem[:at] for at in range(len(path.stem) - 1, 0, -1) if path.stem[at] == "-")
        mains = (path.with_name(f"{stem}.csv") for stem in stems)
        return next((main for main in mains if main.is_file() and not self.holds_entries(main)), None)


def files_named(folders: Iterable[Path], names: Iterable[str]) -> Iterator[Path]:
    """Finds files by name. Folders in a name are ignored, so a record can reach no other folder."""
    for name in dict.fromkeys(PureWindowsPath(name.strip()).name for name in names if "." in name.strip()[1:]):
        if "\0" not in name:
            spellings = dict.fromkeys((name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)))
            found = (folder / each for folder in folders for each in spellings if len(each.encode()) <= 255)
            yield from islice(filter(Path.is_file, found), 1)
